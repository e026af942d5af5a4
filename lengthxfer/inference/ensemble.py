"""The trained ensemble: a linear score for each sentence, which `pooling.py` makes an answer of.

All its views are linear, so they add up to one table over n-grams and, with an encoder, one matrix
over the encoder's mean state. This file imports no JAX, since an ONNX export carries a copy.

Shapes: N texts, S sentences, C classes.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lengthxfer.evaluation.predictions import PREDICTION, Predictions
from lengthxfer.inference.pooling import Pooling, Sentences, familiarity_signs, weighted_sums
from lengthxfer.text.ngrams import NgramIndex, Ngrams
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.tokens import SentenceTokens

_NGRAMS_TIMES_CLASSES_AT_ONCE = 4_000_000


@dataclasses.dataclass(frozen=True)
class EnsembleScorer:
    """Scores each sentence on its own, and pools the scores.

    Attributes:
        params: "index", with `NgramIndex`'s arrays, "table" [R, C] and "bias" [C]. With an
            encoder, also its "frozen" weights and its "head" [H, C].
        frozen: The encoder, a `FrozenBert`, if there is one.
        cache: For the encoder's outputs, as in `DocumentScorer`.
    """

    module: Pooling
    params: dict[str, Any]
    tokens: SentenceTokens
    frozen: Any = None
    cache: Any = None

    def segmenter(self, text: Text) -> Segmenter:
        return self.tokens.segmenter(text)

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        sentences = Sentences.of(self.tokens.encode(texts), self.module.boilerplate)
        familiar_S = np.zeros(len(sentences.ids))

        def score(run: slice) -> np.ndarray:
            scores_SxC, familiar_S[run] = self._read(sentences.ids[run])
            return scores_SxC

        evidence_NxC = self.module.evidence(score, sentences)
        found_NxC = self.module.probabilities(evidence_NxC, self._strengths(sentences, familiar_S))
        return Predictions({PREDICTION: found_NxC}, sentences.by_text(sentences.weights_S))

    def evidence(self, texts: Sequence[Text]) -> list[np.ndarray]:
        """Returns what each sentence adds to its text's logits, as [sentences, C] for each text."""
        sentences = Sentences.of(self.tokens.encode(texts), self.module.boilerplate)
        scores_SxC, familiar_S = self._read(sentences.ids)
        parts = map(self.module.parts, *map(sentences.by_text, (scores_SxC, sentences.weights_S)))
        return [x * y for x, y in zip(self._strengths(sentences, familiar_S), parts, strict=True)]

    def _read(self, sentences: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sentences' scores [S, C], and their shares of familiar n-grams [S]."""
        ngrams = self._index(sentences)
        familiar_S = self._index.familiar_share(ngrams, len(sentences), trained_on=False)
        return self.score(sentences, ngrams), familiar_S

    def _strengths(self, sentences: Sentences, familiar_S: np.ndarray) -> np.ndarray:
        signs_Nx2 = familiarity_signs(sentences, familiar_S, self.tokens)
        return self.module.strengths(sentences, signs_Nx2)

    def score(self, sentences: Sequence[np.ndarray], ngrams: Ngrams) -> np.ndarray:
        """Returns the scores [S, C] of each sentence."""
        table_RxC = self.params["table"]
        scores_SxC = np.tile(self.params["bias"].astype(float), (len(sentences), 1))
        step = _NGRAMS_TIMES_CLASSES_AT_ONCE // table_RxC.shape[1]
        for start in range(0, len(ngrams.row_G), step):
            sentence_G, row_G, value_G = (each[start : start + step] for each in ngrams)
            firsts = np.flatnonzero(np.diff(sentence_G, prepend=-1))
            scores_SxC[sentence_G[firsts]] += weighted_sums(table_RxC[row_G], value_G, firsts)
        if self.frozen:
            subwords = list(map(self.tokens.subwords, sentences))
            states_SxH = self.frozen.mean_states(self._frozen_params, subwords, self.cache)
            scores_SxC += states_SxH.astype(float) @ self.params["head"]
        return scores_SxC

    def for_serving(self) -> Self:
        return dataclasses.replace(self, cache=None)

    @functools.cached_property
    def _index(self) -> NgramIndex:
        return NgramIndex(**self.params["index"])

    @functools.cached_property
    def _frozen_params(self) -> Any:
        return self.frozen.on_device(self.params["frozen"])
