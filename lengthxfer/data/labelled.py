"""Texts with the numbers of their classes."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class LabelledTexts:
    texts: list[str]
    labels: np.ndarray

    def take(self, indices: Sequence[int] | np.ndarray) -> "LabelledTexts":
        return LabelledTexts([self.texts[i] for i in indices], self.labels[np.array(indices, int)])

    def without(self, texts: Iterable[str]) -> "LabelledTexts":
        unwanted = set(texts)
        return self.take([i for i, text in enumerate(self.texts) if text not in unwanted])

    def __add__(self, other: "LabelledTexts") -> "LabelledTexts":
        return LabelledTexts(self.texts + other.texts, np.concatenate([self.labels, other.labels]))

    @classmethod
    def of(cls, rows: Sequence[tuple[str, str]], classes: Sequence[str]) -> "LabelledTexts":
        """From texts with the names of their classes."""
        numbers = {name: number for number, name in enumerate(classes)}
        return cls([text for text, _ in rows], np.array([numbers[x] for _, x in rows], np.int32))
