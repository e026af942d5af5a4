"""The transfer task's systems that are more than one Flax model. They read texts as strings."""

import abc
import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lengthxfer.baselines import masm, neuscl, ngrams, scl
from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.data.documents import Document
from lengthxfer.data.segmentation import segment_spans
from lengthxfer.data.sentences import sentence_spans
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.data.tokens import segment_texts
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.objectives.stages import ANSWER
from lengthxfer.tasks.folds import Folds, steps_of_fold
from lengthxfer.tasks.readers import Reader
from lengthxfer.training.checkpoints import Progress
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import SCORE, Trained
from lengthxfer.training.step import Params

Text = Sequence[str]  # Its segments.
Heads = dict[str, np.ndarray]

_SCL_PENALTY = 0.1  # scikit-learn's C.
_ASPECTS, _SWEEPS, _MOST_CLUSTERS, _FEWEST_REVIEWS_PER_CLUSTER = 15, 200, 500, 4


def check(config: ConfigDict) -> None:
    name, train = config.model.name, config.train
    if name in COMPARISONS and config.model.pretrained:
        raise UserError(f"model.pretrained does not apply to model.name={name}")
    if name == "neuscl_cnn" and train.steps is not None and train.steps < 2 * train.folds:
        raise UserError(f"neuscl_cnn trains twice a fold; train.steps must reach {2 * train.folds}")


def check_data(config: ConfigDict, source: Sequence[str], num_classes: int) -> None:
    name = config.model.name
    if name == "masm_cnn" and num_classes > 2 and config.data.labels != "fine":
        raise UserError("masm_cnn needs two classes, or ratings and data.labels=fine")
    if name in COMPARISONS and name != "tfidf":
        # One such text is too few: it might be held out.
        with_words = sum(bool(re.search(ngrams.WORD, text)) for text in source)
        if 2 * with_words < len(source):
            raise UserError(f"{name} reads words, but most training texts have no letter or digit")


@dataclasses.dataclass(frozen=True)
class Setting:
    """All that a system may learn from. The `reader` is for those that have a CNN."""

    config: ConfigDict
    source: LabelledTexts
    source_pool: Sequence[str]
    target_pool: Sequence[str]
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    num_classes: int
    devices: Devices
    reader: Reader | None
    raw: bool


class Comparison(abc.ABC):
    """Stands in for `Folds`. `others` are the texts that it will be asked about."""

    class_weights = None
    learns_source_pool = False  # Whether its CNN trains on those texts' words too.

    def __init__(self, setting: Setting, others: Sequence[str]) -> None:
        self.setting, self.num_classes, self.fast_path = setting, setting.num_classes, False
        own = [*setting.source.texts, *(setting.source_pool if self.learns_source_pool else ())]
        spans = sentence_spans if setting.raw else segment_spans
        self.source, self.others = (
            [segment_texts(text, spans(text)) for text in texts] for texts in (own, others)
        )
        if setting.reader:
            documents = itertools.chain(*setting.reader.read(own, others))
            segments = itertools.chain(*self.source, *self.others)
            self._ids = dict(zip(segments, itertools.chain(*documents), strict=True))

    @abc.abstractmethod
    def train(self, fold: int, folder: epath.Path) -> Trained:
        """Its `params` hold a function from texts to `Heads`, under "predict"."""

    def held_out(self, fold: int) -> tuple[list[Text], np.ndarray]:
        indices = self.setting.splits[fold][1]
        return [self.source[i] for i in indices], self.setting.source.labels[indices]

    def predict(self, params: Params, documents: Sequence[Text]) -> Heads:
        return dict(params["predict"](documents))

    def _fit_linear(self, fold: int, classifier: Any, read: Callable[[Any], Any]) -> Trained:
        """`read` makes the classifier's input from texts."""
        training = self.setting.splits[fold][0]
        texts = [self.source[i] for i in training]
        classifier.fit(read(texts), self.setting.source.labels[training])

        def predict(texts: Sequence[Text]) -> Heads:
            return {ANSWER: classifier.predict_proba(read(texts))}

        held_out, labels = self.held_out(fold)
        score = accuracy(predict(held_out)[ANSWER], labels)
        stage = {"name": "classifier", "steps": 0, "best_step": 0, SCORE: score}
        return Trained({"predict": predict}, Progress(finished_stages=[stage]), 0, 0.0)

    def _cnn(self, texts: Sequence[Text], labels: np.ndarray, **options: Any) -> Folds:
        setting = self.setting
        assert setting.reader
        data = self._documents(texts), labels, self.num_classes
        folds = Folds(
            setting.config, setting.reader, *data, setting.devices, method="cnn", **options
        )
        self.fast_path = folds.fast_path
        return folds

    def _documents(self, texts: Sequence[Text]) -> list[Document]:
        return [[self._ids[segment] for segment in text] for text in texts]


class Linear(Comparison):
    def __init__(self, make: Callable[[], Any], setting: Setting, others: Sequence[str]) -> None:
        super().__init__(setting, others)
        self._make = make

    def train(self, fold: int, folder: epath.Path) -> Trained:
        return self._fit_linear(fold, self._make(), _joined)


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
            holds_NxV = self._ngrams.transform(_joined(texts))
            return sparse.hstack([holds_NxV[:, columns.common], mapped(holds_NxV)], "csr")

        if not setting.reader:
            classifier = LogisticRegression(C=_SCL_PENALTY, solver="newton-cg")
            return _after(first, self._fit_linear(fold, classifier, beside_ngrams))

        scaler = StandardScaler().fit(mapped(self._all_NxV))

        def features(texts: Sequence[Text]) -> np.ndarray:
            scaled_NxR = scaler.transform(mapped(self._ngrams.transform(_joined(texts))))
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
        states = masm.sweeps(masm.pair_up(_joined(reviews), seeds), count, _ASPECTS, random)
        state = next(itertools.islice(states, _SWEEPS, None))

        used = np.unique(state.cluster_of_review)
        members = (random.permutation(np.flatnonzero(state.cluster_of_review == x)) for x in used)
        labels = (classes * state.positive_shares[used]).astype(np.int32)
        return [[segment for i in each for segment in reviews[i]] for each in members], labels


def _joined(texts: Sequence[Text]) -> list[str]:
    return [" ".join(text) for text in texts]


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


@dataclasses.dataclass(frozen=True)
class Entry:
    make: Callable[[Setting, Sequence[str]], Comparison]
    has_cnn: bool = False
    needs_target_pool: bool = False


_SCL, _NEUSCL = (functools.partial(Correspondence, neural=neural) for neural in (False, True))
COMPARISONS = {
    "bow": Entry(functools.partial(Linear, ngrams.bag_of_words)),
    "tfidf": Entry(functools.partial(Linear, tfidf_classifier)),
    "scl": Entry(_SCL, needs_target_pool=True),
    "neuscl": Entry(_NEUSCL, needs_target_pool=True),
    "scl_cnn": Entry(_SCL, has_cnn=True, needs_target_pool=True),
    "neuscl_cnn": Entry(_NEUSCL, has_cnn=True, needs_target_pool=True),
    "masm_cnn": Entry(MasmCnn, has_cnn=True),
}
