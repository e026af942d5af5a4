"""The TFDS builder of IMDb, 20 Newsgroups, Stack Overflow and the Kindle reviews."""

from collections.abc import Iterator
from typing import Any

import tensorflow_datasets as tfds

from lengthxfer.data.builder import Builder, Example
from lengthxfer.data.text_sets import Variant
from lengthxfer.errors import UserError
from lengthxfer.storage import file_sha256
from lengthxfer.text.words import normalise


class LabelledTextSet(Builder):
    """Texts, each with the name of its class."""

    def __init__(self, variant: Variant) -> None:
        self._variant, self._path = variant, variant.file.locate()
        super().__init__({variant.file.path: file_sha256(self._path)}, variant.splits)

    def rows(self, split: str) -> list[tuple[str, str]]:
        return [(record["text"], record["label"].decode()) for record in self.read(split)]

    def _features(self) -> dict[str, Any]:
        return {"label": tfds.features.Text()}

    def _records(self, split: str) -> Iterator[Example]:
        is_empty = True
        for text, label in self._variant.read(self._path, split):
            is_empty = False
            yield {"text": normalise(text), "label": label}
        if is_empty:
            raise UserError(f"{self._path} has no {split} texts of {self._variant.description}")
