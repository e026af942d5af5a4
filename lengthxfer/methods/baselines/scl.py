"""Structural correspondence learning (Blitzer et al., 2006, 2007).

Pivots are n-grams that tell the class and are common on both sides. Other n-grams that
predict the same pivots are mapped close together, whichever side they come from.

Shapes: N texts, V n-grams, P pivots, X other n-grams, R dimensions of the mapping.
"""

import dataclasses
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.preprocessing import StandardScaler

from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.baselines import linear, neuscl
from lengthxfer.methods.baselines.linear import Linear, by_information, texts_with
from lengthxfer.methods.cnns import cnn_on
from lengthxfer.methods.method import steps_of_fold
from lengthxfer.text.segments import Text
from lengthxfer.training.progress import History

PIVOTS, _RANK = 500, 50
# Texts on each side that must hold a pivot, with the candidates that each must leave.
_THRESHOLDS = {20: PIVOTS, 5: 50, 2: 0}
_MIN_LABELLED = 5
_INVERSE_PENALTY = 0.1  # scikit-learn's C.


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
    can_be_pivot = (in_labelled >= _MIN_LABELLED) & (in_labelled < len(labels_N))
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
            f"SCL needs pivots, but no word stands in {_MIN_LABELLED} labelled texts and in "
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
    # Beyond the rank, directions are rounding noise, which standardising would blow up.
    strengths[np.linalg.matrix_rank(weights_XxP) :] = 0
    return np.asarray(directions[:, :_RANK] * strengths[:_RANK])


class Scl:
    """Logistic regression on n-grams and on their projection by SCL."""

    is_neural, has_cnn = False, False

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        linear.check_has_words(config.model.name, splits.labelled.texts)
        self._config, self._splits, self._ngrams = config, splits, linear.presence()
        self._backbone = open_backbone(config, splits) if self.has_cnn else None
        self.checksums = self._backbone.checksums if self._backbone else {}
        source = [*splits.labelled.texts, *splits.unlabelled_source]
        self._all_NxV = self._ngrams.fit_transform([*source, *splits.unlabelled])
        self._sides = self._all_NxV[: len(source)], self._all_NxV[len(source) :]

    def train(self, fold: int, folder: epath.Path) -> tuple[Any, History]:
        splits = self._splits
        labelled = self._all_NxV[splits.folds[fold].training], splits.training(fold).labels
        most_pivots = neuscl.PIVOTS if self.is_neural else PIVOTS
        columns = choose_columns(*labelled, *self._sides, most_pivots)
        projection_XxR, first = self._learn_projection(columns, fold, folder)

        def projected(presence_NxV: sparse.csr_matrix) -> np.ndarray:
            return np.asarray(presence_NxV[:, columns.others] @ projection_XxR)

        def beside_ngrams(texts: Sequence[Text]) -> sparse.csr_matrix:
            presence_NxV = self._ngrams.transform(splits.joined(texts))
            return sparse.hstack([presence_NxV[:, columns.common], projected(presence_NxV)], "csr")

        if not self._backbone:
            classifier = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cg")
            network, second = Linear(splits, classifier, beside_ngrams).train(fold, folder)
            return network, first.followed_by(second)

        scaler = StandardScaler().fit(projected(self._all_NxV))

        def features(texts: Sequence[Text]) -> np.ndarray:
            scaled_NxR = scaler.transform(projected(self._ngrams.transform(splits.joined(texts))))
            # At a deviation of 1 each, NeuSCL's 500 features drown the CNN's.
            return np.asarray(scaled_NxR / np.sqrt(scaled_NxR.shape[1]), np.float32)

        cnn = cnn_on(self._backbone, self._config, splits, features=features(splits.labelled.texts))
        network, second = cnn.train(fold, folder, steps_spent=first.steps)
        return dataclasses.replace(network, features=features), first.followed_by(second)

    def _learn_projection(
        self, columns: Columns, fold: int, folder: epath.Path
    ) -> tuple[np.ndarray, History]:
        config = self._config
        data = self._all_NxV[:, columns.others], self._all_NxV[:, columns.pivots]
        if not self.is_neural:
            return projection(*data, config.seed), History()
        steps = steps_of_fold(config, fold) or sys.maxsize
        max_steps = steps // 2 if self.has_cnn else steps
        return neuscl.projection(*data, config, fold, folder / "pivots", max_steps)


class NeuScl(Scl):
    is_neural = True


class SclCnn(Scl):
    """A CNN whose output layer also reads the projection (Yu and Jiang, 2016)."""

    has_cnn = True


class NeuSclCnn(Scl):
    is_neural, has_cnn = True, True


def check_steps(config: ConfigDict) -> None:
    train = config.train
    if train.steps is not None and train.steps < 2 * train.folds:
        raise UserError(f"neuscl_cnn trains twice a fold; train.steps must reach {2 * train.folds}")
