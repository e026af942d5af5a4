"""Structural correspondence learning (Blitzer et al., 2006, 2007).

Pivots are n-grams that tell the class and are common on both sides. Other n-grams that
predict the same pivots are mapped close together, whichever side they come from.

Shapes: N texts, V n-grams, P pivots, X other n-grams, R dimensions of the mapping.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from lengthxfer.errors import UserError
from lengthxfer.methods.baselines.ngrams import by_information, texts_with

PIVOTS, _RANK = 500, 50
# Texts on each side that must hold a pivot, with the candidates that each must leave.
_THRESHOLDS = {20: PIVOTS, 5: 50, 2: 0}
_FEWEST_LABELLED = 5


@dataclasses.dataclass(frozen=True)
class Columns:
    pivots: np.ndarray  # The most informative first.
    others: np.ndarray  # What the pivots are predicted from.
    common: np.ndarray  # In labelled texts. The classifier reads these as they are.


def choose_columns(
    labelled_NxV: sparse.csr_matrix,
    labels_N: np.ndarray,
    source_NxV: sparse.csr_matrix,
    target_NxV: sparse.csr_matrix,
    most_pivots: int,
) -> Columns:
    in_labelled, in_source, in_target = map(texts_with, (labelled_NxV, source_NxV, target_NxV))
    can_be_pivot = (in_labelled >= _FEWEST_LABELLED) & (in_labelled < len(labels_N))
    for threshold, enough in _THRESHOLDS.items():
        eligible = np.flatnonzero(can_be_pivot & (np.minimum(in_source, in_target) >= threshold))
        if len(eligible) >= enough:
            break
    # Where words are few, some must be left to predict the pivots from.
    is_frequent = in_source + in_target >= 2 * threshold
    count = min(most_pivots, int(is_frequent.sum()) // 2)
    pivots = by_information(labelled_NxV, labels_N, eligible)[:count]
    if not len(pivots):
        raise UserError(
            f"SCL needs pivots, but no word stands in {_FEWEST_LABELLED} labelled texts and in "
            f"{threshold} unlabelled target texts"
        )
    others = np.setdiff1d(np.flatnonzero(is_frequent), pivots)
    return Columns(pivots, others, np.flatnonzero(in_labelled >= threshold))


def projection(
    others_NxX: sparse.csr_matrix, pivots_NxP: sparse.csr_matrix, seed: int
) -> np.ndarray:
    """Returns the projection [X, R]: U times S, from the SVD of the pivot predictors' weights."""
    # At scikit-learn's usual rate, a few passes leave weights that are mostly noise.
    rate = 0.1 / max(1, others_NxX.nnz / others_NxX.shape[0])
    steps = {"learning_rate": "constant", "eta0": rate, "max_iter": 5, "tol": None}

    def weights(holds_pivot_N: np.ndarray) -> np.ndarray:
        predictor = SGDClassifier("modified_huber", **steps, random_state=seed)
        return np.asarray(predictor.fit(others_NxX, holds_pivot_N).coef_[0])

    with ThreadPoolExecutor() as threads:
        weights_XxP = np.stack(list(threads.map(weights, pivots_NxP.astype(bool).T.toarray())), 1)
    directions, strengths, _ = np.linalg.svd(weights_XxP, full_matrices=False)
    return np.asarray(directions[:, :_RANK] * strengths[:_RANK])
