"""Which words and pairs of words a text holds, and which of them tell its class."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import mutual_info_classif

from lengthxfer.errors import UserError

WORD = r"\w+"


def presence(longest: int = 2) -> CountVectorizer:
    """Returns a vectoriser that marks which lower-cased n-grams a text has."""
    return CountVectorizer(
        token_pattern=WORD, ngram_range=(1, longest), binary=True, dtype=np.float64
    )


def check_has_words(method: str, texts: Sequence[str]) -> None:
    """Refuses texts that are mostly without words. A single one with words might be held out."""
    if 2 * sum(bool(re.search(WORD, text)) for text in texts) < len(texts):
        raise UserError(f"{method} reads words, but most training texts have no letter or digit")


def texts_with(features_NxV: sparse.csr_matrix) -> np.ndarray:
    """Counts the texts that have each feature."""
    return np.bincount(features_NxV.indices, minlength=features_NxV.shape[1])


def by_information(
    features_NxV: sparse.csr_matrix, labels_N: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Sorts `columns` by their mutual information with the labels, highest first."""
    if not len(columns):
        return columns
    chosen_NxK = features_NxV[:, columns].astype(int)
    information_K = mutual_info_classif(chosen_NxK, labels_N, discrete_features=True)
    return np.asarray(columns[np.argsort(-information_K, kind="stable")])
