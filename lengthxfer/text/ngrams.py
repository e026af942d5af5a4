"""The tokens of each sentence and their adjacent pairs, weighted as in TF-IDF.

Shapes: S sentences, G n-grams in all of them, R rows of an index.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_FAMILIAR = 2  # An n-gram is familiar if this many training texts have it.
_FEWEST_FOR_A_PAIR = 5  # Texts, in different sentences. Stored pairs chain into phrases.


class Ngrams(NamedTuple):
    """Some sentences as a sparse matrix, sorted by sentence. A sentence's values have norm 1."""

    sentence_G: np.ndarray
    row_G: np.ndarray
    value_G: np.ndarray


@dataclasses.dataclass(frozen=True)
class NgramIndex:
    """Gives a row to each token id, then to each known pair, and the last to all other pairs.

    Attributes:
        pairs: The keys of the known pairs in ascending order, each `first * tokens + second`.
        idf: [R], the inverse document frequencies.
        texts: [R], how many training texts have each n-gram.
    """

    pairs: np.ndarray
    idf: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(
        cls,
        sentences: Sequence[np.ndarray],
        text_S: np.ndarray,
        is_source_N: np.ndarray,
        tokens: int,
        most_pairs: int,
    ) -> Self:
        """Indexes the sentences of N texts, whose ids lie between 1 and `tokens` - 1.

        An n-gram's frequency is the higher of its two, in source and in target texts. What is
        common at either length, such as boilerplate, then counts for little.
        """
        sentence_G, key_G = _distinct(sentences, tokens)
        one_of_each = {ids.tobytes(): index for index, ids in enumerate(sentences)}
        is_pair_G = np.isin(sentence_G, list(one_of_each.values())) & (key_G >= tokens)
        _, pair_G = _without_repeats(text_S[sentence_G[is_pair_G]], key_G[is_pair_G], tokens)
        keys, counts = np.unique(pair_G, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:most_pairs]
        pairs = np.sort(keys[commonest[counts[commonest] >= _FEWEST_FOR_A_PAIR]])

        text_G, key_G = _without_repeats(text_S[sentence_G], key_G, tokens)
        row_G, rows = _rows(key_G, pairs, tokens), tokens + len(pairs) + 1
        texts_R, frequency_R = np.zeros(rows), np.zeros(rows)
        for is_source in np.unique(is_source_N):
            counts_R = np.bincount(row_G[is_source_N[text_G] == is_source], minlength=rows)
            counts_R[-1] = 0
            texts_R += counts_R
            # Both sides are smoothed alike, so that a few target texts can't flatten the weights.
            share_R = counts_R / np.count_nonzero(is_source_N == is_source)
            frequency_R = np.maximum(frequency_R, share_R)
        smoothing = 1 / len(is_source_N)
        idf_R = np.log((1 + 2 * smoothing) / (frequency_R + smoothing))
        return cls(pairs, idf_R.astype(np.float32), texts_R.astype(np.float32))

    @property
    def tokens(self) -> int:
        return len(self.idf) - len(self.pairs) - 1

    def __call__(self, sentences: Sequence[np.ndarray]) -> Ngrams:
        """Finds the distinct n-grams of each sentence."""
        sentence_G, key_G = _distinct(sentences, self.tokens)
        row_G = _rows(key_G, self.pairs, self.tokens)
        idf_G = self.idf[row_G]
        norm_S = np.sqrt(np.bincount(sentence_G, idf_G**2))
        return Ngrams(sentence_G, row_G, (idf_G / norm_S[sentence_G]).astype(np.float32))

    def familiar_share(self, ngrams: Ngrams, sentences: int, *, trained_on: bool) -> np.ndarray:
        """Returns [S], the share of each sentence's squared norm that lies on familiar n-grams.

        For sentences that it was `trained_on`, their own text doesn't count.
        """
        is_familiar_G = self.texts[ngrams.row_G] >= _FAMILIAR + trained_on
        return np.bincount(ngrams.sentence_G, is_familiar_G * ngrams.value_G**2, sentences)


def _distinct(sentences: Sequence[np.ndarray], tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sentence and the key of each n-gram. A token's key is its id."""
    ids = np.concatenate(sentences).astype(np.int64)
    owners = np.repeat(np.arange(len(sentences)), [len(each) for each in sentences])
    is_pair = owners[1:] == owners[:-1]
    keys = np.concatenate([ids, (ids[:-1] * tokens + ids[1:])[is_pair]])
    return _without_repeats(np.concatenate([owners, owners[1:][is_pair]]), keys, tokens)


def _without_repeats(
    owner_G: np.ndarray, key_G: np.ndarray, tokens: int
) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.sort(owner_G * tokens**2 + key_G)  # Far quicker than `np.unique`.
    return np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], tokens**2)


def _rows(key_G: np.ndarray, pairs: np.ndarray, tokens: int) -> np.ndarray:
    place_G = np.searchsorted(pairs, key_G)
    is_known_G = np.append(pairs, [-1])[place_G] == key_G
    return np.where(key_G < tokens, key_G, tokens + np.where(is_known_G, place_G, len(pairs)))
