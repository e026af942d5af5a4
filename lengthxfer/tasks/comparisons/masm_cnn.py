"""MASM+CNN: weak supervision from clusters of short texts."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from etils import epath

from lengthxfer.baselines import masm
from lengthxfer.tasks.comparisons.base import Comparison, Heads, Text, joined
from lengthxfer.training.loop import Trained

_ASPECTS, _SWEEPS, _MOST_CLUSTERS, _FEWEST_REVIEWS_PER_CLUSTER = 15, 200, 500, 4


class MasmCnn(Comparison):
    """A CNN on clusters of short texts, each joined into one and labelled by its sentiment."""

    learns_source_pool = True

    def train(self, fold: int, folder: epath.Path) -> Trained:
        clusters, labels = self._clusters(fold)
        held_out, true_labels = self.held_out(fold)
        split = np.split(np.arange(len(clusters) + len(held_out)), [len(clusters)])
        folds = self._cnn(
            clusters + held_out,
            np.concatenate([labels, true_labels]),
            splits=[split] * len(self.setting.splits),
        )
        trained = folds.train(fold, folder)

        def predict(texts: Sequence[Text]) -> Heads:
            return folds.predict(trained.params, self._documents(texts))

        return dataclasses.replace(trained, params={"predict": predict})

    def _clusters(self, fold: int) -> tuple[list[Text], np.ndarray]:
        config, source, classes = self.setting.config, self.setting.source, self.num_classes
        training = self.setting.splits[fold][0]
        reviews = [self.source[i] for i in training] + self.source[len(source.texts) :]
        is_positive = source.labels[training] > (classes - 1) / 2
        seeds = masm.choose_seeds(source.take(training).texts, is_positive)
        count = min(_MOST_CLUSTERS, len(reviews) // _FEWEST_REVIEWS_PER_CLUSTER)
        random = np.random.default_rng([config.seed, fold])
        states = masm.sweeps(masm.pair_up(joined(reviews), seeds), count, _ASPECTS, random)
        state = next(itertools.islice(states, _SWEEPS, None))

        used = np.unique(state.cluster_of_review)
        members = (random.permutation(np.flatnonzero(state.cluster_of_review == x)) for x in used)
        labels = (classes * state.positive_shares[used]).astype(np.int32)
        return [[segment for i in each for segment in reviews[i]] for each in members], labels
