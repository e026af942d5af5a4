"""The ensemble's probabilistic model: from its sentences' scores to a text's probabilities.

    logits = prior + strength * sum_s weight_s score_s
    strength = familiarity / (correlation + (1 - correlation) sum_s weight_s^2)

A text's weights add up to 1. The strength is then the number of independent sentences that it is
worth (Kish's effective sample size), less for a text unlike the training texts. It is never
negative, and without evidence the answer is the prior. An ONNX export carries a copy of this file.

Shapes: N texts, S sentences, C classes.
"""

import dataclasses
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from lengthxfer.evaluation.predictions import sigmoid, softmax
from lengthxfer.text.tokens import SentenceTokens

_SCORES_AT_ONCE = 4_000_000
_SHARE_OF_MAXIMUM = 0.25
_WEIGHT_OF_BOILERPLATE = 1e-20  # Not 0, since a text may have nothing else.
_LEAST_FAMILIARITY = 0.05  # Under an even prior, the evidence still decides.


def sentence_hash(ids: np.ndarray) -> int:
    return zlib.crc32(ids.astype("<i4").tobytes())


class Sentences(NamedTuple):
    """The token ids of some texts' sentences, their weights, and where each text starts."""

    ids: list[np.ndarray]
    weights_S: np.ndarray
    starts_N: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[Sequence[np.ndarray]], boilerplate: Sequence[int] = ()) -> Self:
        """A weight grows with the logarithm of the length, so that "Thanks!" counts for less."""
        ids = [each for document in documents for each in document]
        counts_N = np.array([len(document) for document in documents])
        starts_N = np.cumsum(counts_N) - counts_N
        weights_S = np.log1p([max(len(each), 1) for each in ids])
        if boilerplate:
            weights_S[np.isin(list(map(sentence_hash, ids)), boilerplate)] *= _WEIGHT_OF_BOILERPLATE
        return cls(
            ids, weights_S / np.repeat(np.add.reduceat(weights_S, starts_N), counts_N), starts_N
        )

    @property
    def text_S(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts_N)), np.diff([*self.starts_N, len(self.ids)]))

    def by_text(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self.starts_N[1:])

    def means(self, values_S: np.ndarray) -> np.ndarray:
        """Returns each text's weighted mean [N]."""
        return np.asarray(np.add.reduceat(self.weights_S * values_S, self.starts_N))


@dataclasses.dataclass(frozen=True)
class Pooling:
    """The model's parameters, beside the scores. A saved model stores these fields.

    Attributes:
        prior: The logits [C] of a text without evidence.
        correlation: Of the errors of two sentences of a text. At 1, length adds no strength.
        usual: The lowest `familiarity_signs` that cost nothing.
        boilerplate: The `sentence_hash` of each sentence that counts for nothing.
        multi_label: The classes are independent, and one sentence may carry a label. So a part of
            a text's evidence is its sentences' highest score.
        decisive: The classes for which one sentence is enough. Their evidence is the highest score,
            which for a single label counts from the sentence's best other class.
    """

    prior: tuple[float, ...]
    correlation: float = 1.0
    usual: tuple[float, float] = (0.0, 0.0)
    boilerplate: tuple[int, ...] = ()
    multi_label: bool = False
    decisive: tuple[int, ...] = ()

    def evidence(self, score: Callable[[slice], np.ndarray], sentences: Sentences) -> np.ndarray:
        """Returns [N, C]. `score` gives a run of sentences' scores, so that few are in memory."""
        text_S, step = sentences.text_S, max(1, _SCORES_AT_ONCE // len(self.prior))
        mean_NxC = np.zeros((len(sentences.starts_N), len(self.prior)))
        top_NxC = np.full_like(mean_NxC, -np.inf)
        for run in (slice(start, start + step) for start in range(0, len(text_S), step)):
            weights_S, (texts, firsts) = sentences.weights_S[run], np.unique(text_S[run], True)
            scores_SxC, counting_SxC = self._relative(score(run), weights_S)
            mean_NxC[texts] += weighted_sums(scores_SxC, weights_S, firsts)
            top_NxC[texts] = np.maximum(top_NxC[texts], np.maximum.reduceat(counting_SxC, firsts))
        return np.asarray(mean_NxC + self._shares_of_maximum() * (top_NxC - mean_NxC))

    def parts(self, scores_SxC: np.ndarray, weights_S: np.ndarray) -> np.ndarray:
        """Returns [S, C], which add up to the evidence of a single text."""
        scores_SxC, counting_SxC = self._relative(scores_SxC, weights_S)
        share_C = self._shares_of_maximum()
        is_top_SxC = np.arange(len(weights_S))[:, None] == counting_SxC.argmax(axis=0)
        return np.asarray(((1 - share_C) * weights_S[:, None] + share_C * is_top_SxC) * scores_SxC)

    def _shares_of_maximum(self) -> np.ndarray:
        is_decisive_C = np.isin(range(len(self.prior)), self.decisive)
        return np.where(is_decisive_C, 1, self.multi_label * _SHARE_OF_MAXIMUM)

    def _relative(self, scores_SxC: np.ndarray, weights_S: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the scores as they are pooled, and again with -inf for boilerplate."""
        if self.decisive and not self.multi_label:
            scores_SxC = scores_SxC - np.delete(scores_SxC, self.decisive, 1).max(1, keepdims=True)
        return scores_SxC, np.where(
            weights_S[:, None] > _WEIGHT_OF_BOILERPLATE**0.5, scores_SxC, -np.inf
        )

    def strengths(self, sentences: Sentences, signs_Nx2: np.ndarray) -> np.ndarray:
        """Returns [N], given the texts' `familiarity_signs`."""
        relative_N = ((signs_Nx2 + 1e-9) / np.maximum(self.usual, 1e-9)).min(axis=1)
        familiarity_N = np.clip(relative_N**2, _LEAST_FAMILIARITY, 1)
        squares_N = sentences.means(sentences.weights_S)
        return np.asarray(familiarity_N / (self.correlation + (1 - self.correlation) * squares_N))

    def probabilities(self, evidence_NxC: np.ndarray, strengths_N: np.ndarray) -> np.ndarray:
        logits_NxC = np.array(self.prior) + strengths_N[:, None] * evidence_NxC
        return sigmoid(logits_NxC) if self.multi_label else softmax(logits_NxC)


def familiarity_signs(
    sentences: Sentences, familiar_S: np.ndarray, tokens: SentenceTokens
) -> np.ndarray:
    """Returns [N, 2]: each text's share of familiar n-grams, and the letters in each of its tokens.

    The first is low in another domain. The second is low in gibberish, which breaks into letters.
    Tokens without any, such as marks and digits, don't count in it.
    """
    ids_T = np.concatenate(sentences.ids).astype(int)
    letters_V, present = np.zeros(ids_T.max(initial=0) + 1), np.flatnonzero(np.bincount(ids_T))
    letters_V[present] = [sum(map(str.isalpha, tokens.spelling(x))) for x in present.tolist()]
    sentence_T = np.repeat(np.arange(len(familiar_S)), list(map(len, sentences.ids)))
    letters_N, tokens_N = (
        sentences.means(np.bincount(sentence_T, each[ids_T], len(familiar_S)))
        for each in (letters_V, letters_V > 0)
    )
    lengths_N = np.divide(letters_N, tokens_N, np.full(len(tokens_N), np.inf), where=tokens_N > 0)
    return np.stack([sentences.means(familiar_S), lengths_N], axis=1)


def weighted_sums(rows: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Adds up the weighted rows from each start to the next."""
    return np.asarray(np.add.reduceat(weights[:, None] * rows, starts, dtype=float))
