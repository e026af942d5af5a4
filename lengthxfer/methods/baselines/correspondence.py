"""The four systems on structural correspondence: SCL or NeuSCL, alone or beside a CNN.

Shapes as in `scl.py`.
"""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.baselines import neuscl, ngrams, scl
from lengthxfer.methods.baselines.linear import Linear
from lengthxfer.methods.cnns import cnn_on
from lengthxfer.methods.method import steps_of_fold
from lengthxfer.text.segments import Text
from lengthxfer.training.progress import History

_SCL_PENALTY = 0.1  # scikit-learn's C.


class Scl:
    """Logistic regression on n-grams and on their projection by SCL."""

    is_neural, has_cnn = False, False

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        ngrams.check_has_words(config.model.name, splits.labelled.texts)
        self._config, self._splits, self._ngrams = config, splits, ngrams.presence()
        self._backbone = open_backbone(config, splits) if self.has_cnn else None
        self.checksums = self._backbone.checksums if self._backbone else {}
        source = [*splits.labelled.texts, *splits.unlabelled_source]
        self._all_NxV = self._ngrams.fit_transform([*source, *splits.unlabelled])
        self._sides = self._all_NxV[: len(source)], self._all_NxV[len(source) :]

    def train(self, fold: int, folder: epath.Path) -> tuple[Any, History]:
        splits = self._splits
        labelled = self._all_NxV[splits.folds[fold].training], splits.training(fold).labels
        most_pivots = neuscl.PIVOTS if self.is_neural else scl.PIVOTS
        columns = scl.choose_columns(*labelled, *self._sides, most_pivots)
        projection_XxR, first = self._learn_projection(columns, fold, folder)

        def projected(presence_NxV: sparse.csr_matrix) -> np.ndarray:
            return np.asarray(presence_NxV[:, columns.others] @ projection_XxR)

        def beside_ngrams(texts: Sequence[Text]) -> sparse.csr_matrix:
            presence_NxV = self._ngrams.transform(splits.joined(texts))
            return sparse.hstack([presence_NxV[:, columns.common], projected(presence_NxV)], "csr")

        if not self._backbone:
            classifier = LogisticRegression(C=_SCL_PENALTY, solver="newton-cg")
            linear, second = Linear(splits, classifier, beside_ngrams).train(fold, folder)
            return linear, first.followed_by(second)

        scaler = StandardScaler().fit(projected(self._all_NxV))

        def features(texts: Sequence[Text]) -> np.ndarray:
            scaled_NxR = scaler.transform(projected(self._ngrams.transform(splits.joined(texts))))
            # At a deviation of 1 each, NeuSCL's 500 features drown the CNN's.
            return np.asarray(scaled_NxR / np.sqrt(scaled_NxR.shape[1]), np.float32)

        cnn = cnn_on(self._backbone, self._config, splits, features=features(splits.labelled.texts))
        network, second = cnn.train(fold, folder, steps_spent=first.steps)
        return dataclasses.replace(network, features=features), first.followed_by(second)

    def _learn_projection(
        self, columns: scl.Columns, fold: int, folder: epath.Path
    ) -> tuple[np.ndarray, History]:
        config = self._config
        data = self._all_NxV[:, columns.others], self._all_NxV[:, columns.pivots]
        if not self.is_neural:
            return scl.projection(*data, config.seed), History()
        steps = steps_of_fold(config, fold) or sys.maxsize
        most_steps = steps // 2 if self.has_cnn else steps
        return neuscl.projection(*data, config, fold, folder / "pivots", most_steps)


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
