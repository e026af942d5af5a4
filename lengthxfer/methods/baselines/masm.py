"""MASM+CNN: a CNN on clusters of short texts, each joined into one and weakly labelled."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.data.splits import Fold, LabelledTexts, Splits
from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import CnnBackbone
from lengthxfer.methods.baselines import masm_sampler, ngrams
from lengthxfer.methods.cnns import cnn_on
from lengthxfer.training.progress import History

_ASPECTS, _SWEEPS, _MOST_CLUSTERS, _FEWEST_REVIEWS_PER_CLUSTER = 15, 200, 500, 4


class MasmCnn:
    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        if len(splits.classes) > 2 and not splits.ratings:
            raise UserError("masm_cnn needs two classes, or ratings and data.labels=fine")
        ngrams.check_has_words(config.model.name, splits.labelled.texts)
        self._config, self._splits = config, splits
        texts = [*splits.labelled.texts, *splits.unlabelled_source]
        self._backbone = CnnBackbone(config, splits.segmenter, texts)
        self.checksums = self._backbone.checksums

    def train(self, fold: int, folder: epath.Path) -> tuple[Any, History]:
        clusters = self._clusters(fold)
        labelled = clusters + self._splits.validation(fold)
        folds = [Fold.at(len(clusters.texts), len(labelled.texts))] * len(self._splits.folds)
        splits = dataclasses.replace(self._splits, labelled=labelled, folds=folds)
        return cnn_on(self._backbone, self._config, splits, keep_whole=True).train(fold, folder)

    def _clusters(self, fold: int) -> LabelledTexts:
        """Returns each cluster's segments, with a label from its share of positive word pairs."""
        splits, classes = self._splits, len(self._splits.classes)
        training = splits.training(fold)
        reviews = splits.segmented([*training.texts, *splits.unlabelled_source])
        seeds = masm_sampler.choose_seeds(training.texts, training.labels > (classes - 1) / 2)
        corpus = masm_sampler.pair_up(splits.joined(reviews), seeds)
        count = min(_MOST_CLUSTERS, len(reviews) // _FEWEST_REVIEWS_PER_CLUSTER)
        random = np.random.default_rng([self._config.seed, fold])
        states = masm_sampler.sweeps(corpus, count, _ASPECTS, random)
        state = next(itertools.islice(states, _SWEEPS, None))

        used = np.unique(state.cluster_of_review)
        members = (random.permutation(np.flatnonzero(state.cluster_of_review == x)) for x in used)
        texts: list[Any] = [[segment for i in each for segment in reviews[i]] for each in members]
        return LabelledTexts(texts, (classes * state.positive_shares[used]).astype(np.int32))
