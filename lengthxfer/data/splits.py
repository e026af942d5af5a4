"""The texts that `fit` learns from, and those that a task scores afterwards."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lengthxfer.text.segments import Segmenter, Text


@dataclasses.dataclass(frozen=True)
class LabelledTexts:
    """Texts with the numbers of their classes."""

    texts: list[str]
    labels: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[str, str]], classes: Sequence[str]) -> "LabelledTexts":
        """Numbers the classes of texts that come with their names."""
        numbers = {name: number for number, name in enumerate(classes)}
        return cls([text for text, _ in rows], np.array([numbers[x] for _, x in rows], np.int32))

    def take(self, indices: Sequence[int] | np.ndarray) -> "LabelledTexts":
        return LabelledTexts([self.texts[i] for i in indices], self.labels[np.array(indices, int)])

    def without(self, texts: Iterable[str]) -> "LabelledTexts":
        unwanted = set(texts)
        return self.take([i for i, text in enumerate(self.texts) if text not in unwanted])

    def __add__(self, other: "LabelledTexts") -> "LabelledTexts":
        return LabelledTexts(self.texts + other.texts, np.concatenate([self.labels, other.labels]))


class Fold(NamedTuple):
    """The ascending indices of the labelled texts that train, and of those that validate."""

    training: np.ndarray
    validation: np.ndarray

    @classmethod
    def at(cls, boundary: int, count: int) -> Self:
        """Returns the fold that trains on the first `boundary` of `count` texts."""
        return cls(np.arange(boundary), np.arange(boundary, count))


@dataclasses.dataclass(frozen=True)
class Splits:
    """All that a method may learn from. No target label and no test text is in here.

    Attributes:
        unlabelled: Texts of the target's kind.
        unlabelled_source: Further texts of the labelled ones' kind.
        class_weights: [classes], in the loss and in validation.
        ratings: Whether the classes lie on a scale. None leaves it to the validation texts.
    """

    classes: list[Any]
    labelled: LabelledTexts
    folds: Sequence[Fold]
    unlabelled: Sequence[str] = ()
    unlabelled_source: Sequence[str] = ()
    class_weights: np.ndarray | None = None
    ratings: bool | None = False
    segmenter: Segmenter = dataclasses.field(default_factory=Segmenter)

    @classmethod
    def of(
        cls, classes: list[Any], training: LabelledTexts, validation: LabelledTexts, **more: Any
    ) -> Self:
        """Returns splits with a single fold."""
        labelled = training + validation
        return cls(classes, labelled, [Fold.at(len(training.texts), len(labelled.texts))], **more)

    def training(self, fold: int = 0) -> LabelledTexts:
        return self.labelled.take(self.folds[fold].training)

    def validation(self, fold: int = 0) -> LabelledTexts:
        return self.labelled.take(self.folds[fold].validation)

    def segmented(self, texts: Iterable[Text]) -> list[Sequence[str]]:
        """Cuts texts of this data set into segments, by the rule that is known to suit them."""
        return list(map(self.segmenter, texts))

    def joined(self, texts: Iterable[Text]) -> list[str]:
        """Returns each text's segments as one string."""
        return [" ".join(segments) for segments in self.segmented(texts)]


@dataclasses.dataclass(frozen=True)
class TaskData:
    """A task's data, with the checksums of the files that it came from."""

    splits: Splits
    scored: LabelledTexts
    checksums: dict[str, str]
    variant: str = ""
    description: str = ""
