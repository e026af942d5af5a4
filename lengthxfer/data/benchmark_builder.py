"""The TFDS builder of the cross-length review sets."""

from collections.abc import Iterator
from typing import Any

import tensorflow_datasets as tfds

from lengthxfer.data.benchmark import REVIEW_SETS, Review, read_reviews
from lengthxfer.data.builder import Builder, Example
from lengthxfer.storage import file_sha256


class CrossLengthReviews(Builder):
    """Short and long reviews from one domain, in splits such as `short_train`."""

    def __init__(self, name: str) -> None:
        self._review_set = REVIEW_SETS[name]
        self._files = self._review_set.locate_files()
        checksums = {f"{name}/{path.name}": file_sha256(path) for path in self._files.values()}
        super().__init__(checksums, list(self._files))

    def reviews(self, split: str) -> list[Review]:
        return [
            Review(record["text"], int(record["polarity"]), int(record["fine"]))
            for record in self.read(split)
        ]

    def unlabelled(self, length: str) -> list[str]:
        """The pool of one length: its own file, or else the training texts without their labels."""
        own = f"{length}_unlabeled"
        return [x["text"] for x in self.read(own if own in self._files else f"{length}_train")]

    def _features(self) -> dict[str, Any]:
        return {
            "polarity": tfds.features.ClassLabel(names=["negative", "positive"]),
            "fine": tfds.features.ClassLabel(names=list("12345")),
        }

    def _records(self, split: str) -> Iterator[Example]:
        labelled, has_ratings = "unlabeled" not in split, self._review_set.has_ratings
        reviews = read_reviews(self._files[split], labelled=labelled, has_ratings=has_ratings)
        return (review._asdict() for review in reviews)
