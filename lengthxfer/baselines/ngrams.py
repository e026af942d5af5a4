"""Which words and pairs of words a text holds, and which of them tell its class."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

WORD = r"\w+"


def presence(longest: int = 2) -> CountVectorizer:
    """Of lower-cased n-grams, without punctuation."""
    return CountVectorizer(
        token_pattern=WORD, ngram_range=(1, longest), binary=True, dtype=np.float64
    )


def bag_of_words() -> Pipeline:
    return make_pipeline(presence(), LogisticRegression(max_iter=1000))


def texts_with(features_NxV: sparse.csr_matrix) -> np.ndarray:
    return np.bincount(features_NxV.indices, minlength=features_NxV.shape[1])


def by_information(
    features_NxV: sparse.csr_matrix, labels_N: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """`columns`, those with the most mutual information with the labels first."""
    if not len(columns):
        return columns
    chosen_NxK = features_NxV[:, columns].astype(int)
    information_K = mutual_info_classif(chosen_NxK, labels_N, discrete_features=True)
    return np.asarray(columns[np.argsort(-information_K, kind="stable")])
