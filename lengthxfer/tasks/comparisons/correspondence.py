"""The four systems on structural correspondence: SCL or NeuSCL, alone or beside a CNN."""

import dataclasses
import itertools
import sys
from collections.abc import Sequence

import numpy as np
from etils import epath
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lengthxfer.baselines import neuscl, ngrams, scl
from lengthxfer.tasks.comparisons.base import Comparison, Heads, Setting, Text, joined
from lengthxfer.tasks.folds import steps_of_fold
from lengthxfer.training.checkpoints import Progress
from lengthxfer.training.loop import Trained

_SCL_PENALTY = 0.1  # scikit-learn's C.


class Correspondence(Comparison):
    """SCL or NeuSCL, under logistic regression or, given a reader, beside a CNN."""

    def __init__(self, setting: Setting, others: Sequence[str], *, neural: bool) -> None:
        super().__init__(setting, others)
        self._neural, self._ngrams = neural, ngrams.presence()
        sides = [*setting.source.texts, *setting.source_pool], setting.target_pool
        self._all_NxV = self._ngrams.fit_transform(itertools.chain(*sides))
        self._sides = self._all_NxV[: len(sides[0])], self._all_NxV[len(sides[0]) :]

    def train(self, fold: int, folder: epath.Path) -> Trained:
        setting, training = self.setting, self.setting.splits[fold][0]
        labelled = self._all_NxV[training], setting.source.labels[training]
        most_pivots = neuscl.PIVOTS if self._neural else scl.PIVOTS
        columns = scl.choose_columns(*labelled, *self._sides, most_pivots)
        projection_XxR, first = self._learn_projection(columns, fold, folder)

        def mapped(holds_NxV: sparse.csr_matrix) -> np.ndarray:
            return np.asarray(holds_NxV[:, columns.others] @ projection_XxR)

        def beside_ngrams(texts: Sequence[Text]) -> sparse.csr_matrix:
            holds_NxV = self._ngrams.transform(joined(texts))
            return sparse.hstack([holds_NxV[:, columns.common], mapped(holds_NxV)], "csr")

        if not setting.reader:
            classifier = LogisticRegression(C=_SCL_PENALTY, solver="newton-cg")
            return _after(first, self._fit_linear(fold, classifier, beside_ngrams))

        scaler = StandardScaler().fit(mapped(self._all_NxV))

        def features(texts: Sequence[Text]) -> np.ndarray:
            scaled_NxR = scaler.transform(mapped(self._ngrams.transform(joined(texts))))
            # At a deviation of 1 each, NeuSCL's 500 features drown the CNN's.
            return np.asarray(scaled_NxR / np.sqrt(scaled_NxR.shape[1]), np.float32)

        folds = self._cnn(
            self.source,
            setting.source.labels,
            splits=setting.splits,
            features=features(self.source),
        )
        trained = folds.train(fold, folder, steps_spent=first.progress.step if first else 0)

        def predict(texts: Sequence[Text]) -> Heads:
            return folds.predict(trained.params, self._documents(texts), features(texts))

        return _after(first, dataclasses.replace(trained, params={"predict": predict}))

    def _learn_projection(
        self, columns: scl.Columns, fold: int, folder: epath.Path
    ) -> tuple[np.ndarray, Trained | None]:
        config = self.setting.config
        data = self._all_NxV[:, columns.others], self._all_NxV[:, columns.pivots]
        if not self._neural:
            return scl.projection(*data, config.seed), None
        steps = steps_of_fold(config, fold) or sys.maxsize
        trained = neuscl.train_predictor(
            *data,
            self.setting.devices,
            folder / "pivots",
            seed=(config.seed, fold),
            epochs=config.train.epochs,
            most_steps=steps // 2 if self.setting.reader else steps,
            checkpoint_seconds=config.train.checkpoint_seconds,
        )
        return neuscl.projection(trained.params), trained


def _after(first: Trained | None, second: Trained) -> Trained:
    """Two trainings as the stages of one."""
    if first is None:
        return second
    progress = Progress(
        step=first.progress.step + second.progress.step,
        finished_stages=first.progress.finished_stages + second.progress.finished_stages,
    )
    resumed_from_step = first.resumed_from_step + second.resumed_from_step
    seconds = first.earlier_seconds + second.earlier_seconds
    return Trained(second.params, progress, resumed_from_step, seconds)
