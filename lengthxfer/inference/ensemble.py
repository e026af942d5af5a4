"""The trained ensemble: a linear score for each sentence, and their pooling over a text.

All its views are linear, so they add up to one table over n-grams and, with an encoder, one matrix
over the encoder's mean state. This file imports no JAX, since an ONNX export carries a copy.

Shapes: N texts, S sentences, C classes.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lengthxfer.evaluation.predictions import PREDICTION, Predictions, sigmoid, softmax
from lengthxfer.text.markup import plain_text
from lengthxfer.text.ngrams import NgramIndex, Ngrams
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.tokens import SentenceTokens

_NGRAMS_TIMES_CLASSES_AT_ONCE = 4_000_000
_SHARE_OF_MAXIMUM = 0.25
_UNFAMILIAR = 0.5  # Of a `Pooling.usual` value. At or below it, a text gets the least confidence.


@dataclasses.dataclass(frozen=True)
class Pooling:
    """How the scores of sentences become a text's. A saved model stores these fields.

    Attributes:
        multi_label: The classes are independent, and one sentence may carry a label.
        usual: The lowest `familiarity_features` of a text that is still like the training texts.
    """

    multi_label: bool = False
    usual: tuple[float, float] = (0.0, 0.0)

    def __call__(
        self, scores_SxC: np.ndarray, weights_S: np.ndarray, starts_N: np.ndarray
    ) -> np.ndarray:
        """Returns [N, C]: the weighted mean or, for several labels, a blend with the maximum."""
        mean_NxC = weighted_sums(scores_SxC, weights_S, starts_N)
        if not self.multi_label:
            return mean_NxC
        excess_NxC = np.maximum.reduceat(scores_SxC, starts_N) - mean_NxC
        return np.asarray(mean_NxC + _SHARE_OF_MAXIMUM * excess_NxC)

    def probabilities(self, logits_NxC: np.ndarray) -> np.ndarray:
        return sigmoid(logits_NxC) if self.multi_label else softmax(logits_NxC)

    def familiarity(self, features_Nx2: np.ndarray) -> np.ndarray:
        """Returns [N], which falls from 1 to 0 as either feature falls below its usual value."""
        relative_N = ((features_Nx2 + 1e-9) / np.maximum(self.usual, 1e-9)).min(axis=1)
        return np.asarray(np.clip((relative_N - _UNFAMILIAR) / (1 - _UNFAMILIAR), 0, 1))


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
        sentences, weights_S, starts_N = flatten(self.tokens.encode(texts))
        ngrams = self._index(sentences)
        scores_SxC = self.score(sentences, ngrams).astype(float)
        familiar_S = self._index.familiar_share(ngrams, len(sentences), trained_on=False)
        features_Nx2 = familiarity_features(texts, sentences, weights_S * familiar_S, starts_N)
        return Predictions(
            {PREDICTION: self.module.probabilities(self.module(scores_SxC, weights_S, starts_N))},
            np.split(weights_S, starts_N[1:]),
            self.module.familiarity(features_Nx2),
        )

    def score(self, sentences: Sequence[np.ndarray], ngrams: Ngrams) -> np.ndarray:
        """Returns the logits [S, C] of each sentence."""
        table_RxC = self.params["table"]
        scores_SxC = np.tile(self.params["bias"].astype(float), (len(sentences), 1))
        step = _NGRAMS_TIMES_CLASSES_AT_ONCE // table_RxC.shape[1]
        for start in range(0, len(ngrams.row_G), step):
            sentence_G, row_G, value_G = (each[start : start + step] for each in ngrams)
            firsts = np.flatnonzero(np.diff(sentence_G, prepend=-1))
            scores_SxC[sentence_G[firsts]] += weighted_sums(table_RxC[row_G], value_G, firsts)
        if self.frozen:
            states_SxH = self.frozen.mean_states(self._frozen_params, sentences, self.cache)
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


def flatten(
    documents: Sequence[Sequence[np.ndarray]],
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Returns all sentences, their weights within their text, and where each text starts.

    A weight grows with the logarithm of the length, so "Thanks!" counts less than a full sentence.
    """
    sentences = [ids for document in documents for ids in document]
    counts_N = np.array([len(document) for document in documents])
    starts_N = np.cumsum(counts_N) - counts_N
    weights_S = np.log1p([max(len(ids), 1) for ids in sentences])
    weights_S /= np.repeat(np.add.reduceat(weights_S, starts_N), counts_N)
    return sentences, weights_S, starts_N


def familiarity_features(
    texts: Sequence[Text],
    sentences: Sequence[np.ndarray],
    familiar_S: np.ndarray,
    starts_N: np.ndarray,
) -> np.ndarray:
    """Returns [N, 2]: each text's share of familiar n-grams, and its characters per token.

    The first is low in another domain. The second is low in gibberish, which breaks into letters.
    """
    tokens_N = np.add.reduceat([len(ids) for ids in sentences], starts_N)
    joined = (text if isinstance(text, str) else "".join(text) for text in texts)
    characters_N = np.array([sum(map(len, plain_text(text).split())) for text in joined])
    return np.stack([np.add.reduceat(familiar_S, starts_N), characters_N / tokens_N.clip(1)], 1)


def weighted_sums(rows: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Adds up the weighted rows from each start to the next."""
    return np.asarray(np.add.reduceat(weights[:, None] * rows, starts, dtype=float))
