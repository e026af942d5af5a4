"""What the comparison systems share. They read texts as strings."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.documents import Document
from lengthxfer.data.labelled import LabelledTexts
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import Reader
from lengthxfer.text.segmentation import segment_spans
from lengthxfer.text.sentences import sentence_spans
from lengthxfer.text.tokens import segment_texts
from lengthxfer.training.checkpoints import Progress
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import SCORE, Trained
from lengthxfer.training.stages import ANSWER
from lengthxfer.training.step import Params

Text = Sequence[str]  # Its segments.
Heads = dict[str, np.ndarray]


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
        return self._fit_linear(fold, self._make(), joined)


def joined(texts: Sequence[Text]) -> list[str]:
    return [" ".join(text) for text in texts]
