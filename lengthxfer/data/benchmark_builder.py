"""The TFDS builder of the review sets. It needs no TensorFlow."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any, ClassVar

import filelock
import numpy as np
import tensorflow_datasets as tfds

from lengthxfer.data.benchmark import REVIEW_SETS, Review, read_reviews
from lengthxfer.storage import cache_folder, file_sha256, fingerprint


class CrossLengthReviews(tfds.core.GeneratorBasedBuilder):
    """Short and long reviews from one domain, in splits such as `short_train`."""

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS: ClassVar = [tfds.core.BuilderConfig(name=name) for name in REVIEW_SETS]

    def __init__(self, config: str) -> None:
        self._review_set = REVIEW_SETS[config]
        self._files = self._review_set.locate_files()
        self.checksums = {
            f"{config}/{path.name}": file_sha256(path) for path in self._files.values()
        }
        # TFDS keys prepared data by name and version alone, which would hide an edited file.
        self._folder = cache_folder() / "datasets" / fingerprint(self.checksums)
        super().__init__(config=config, data_dir=self._folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "index": np.int32,  # TFDS shuffles the records; this gives the file's order back.
            "text": tfds.features.Text(),
            "polarity": tfds.features.ClassLabel(names=["negative", "positive"]),
            "fine": tfds.features.ClassLabel(names=list("12345")),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            homepage="https://github.com/rktamplayo/LeTraNets",
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        # Read here, because TFDS rewrites the message of an error raised while it iterates.
        has_ratings = self._review_set.has_ratings
        splits = {
            split: list(
                read_reviews(path, labelled="unlabeled" not in split, has_ratings=has_ratings)
            )
            for split, path in self._files.items()
        }
        return {split: self._generate_examples(reviews) for split, reviews in splits.items()}

    def _generate_examples(self, reviews: list[Review]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, review in enumerate(reviews):
            yield index, {"index": index, **review._asdict()}

    def reviews(self, split: str) -> list[Review]:
        """One split in the order of its file, prepared on first use."""
        tfds.disable_progress_bar()
        self._folder.mkdir(parents=True, exist_ok=True)
        with (
            filelock.FileLock(self._folder / "prepare.lock"),
            contextlib.redirect_stdout(io.StringIO()),  # Standard output is for results.
        ):
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
        records = sorted(self.as_data_source(split), key=lambda record: record["index"])
        return [
            Review(record["text"].decode(), int(record["polarity"]), int(record["fine"]))
            for record in records
        ]
