"""The TFDS builders of the named sets. They need no TensorFlow, and key their data by content."""

import abc
import contextlib
import functools
import io
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import tensorflow_datasets as tfds

from lengthxfer.data.benchmark import REVIEW_SETS, Review, read_reviews
from lengthxfer.data.text_sets import Variant
from lengthxfer.errors import UserError
from lengthxfer.storage import cache_folder, file_sha256, fingerprint
from lengthxfer.text.words import normalise

Example = dict[str, Any]


class Builder(tfds.core.dataset_builder.ShardBasedBuilder):
    """Streams records to ArrayRecord files in their own order, in constant memory."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, checksums: Mapping[str, str], splits: Sequence[str]) -> None:
        self.checksums, self._splits = dict(checksums), splits
        # TFDS keys prepared data by name and version alone, which would hide an edited file.
        self._folder = cache_folder() / "datasets" / fingerprint(self.checksums)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._folder / ".lock"
        self._stored_digest = self._folder / f"{self.name}.digest"  # Written once all is prepared.
        with filelock.FileLock(self._lock):
            self._delete_if_damaged()
            super().__init__(data_dir=self._folder, file_format="array_record")

    @abc.abstractmethod
    def _features(self) -> Mapping[str, Any]: ...

    @abc.abstractmethod
    def _records(self, split: str) -> Iterable[Example]: ...

    def read(self, split: str) -> Iterator[Example]:
        """Yields the records of one split, with their `text` decoded."""
        self.prepare()
        source = self.as_data_source(split)
        for start in range(0, len(source), 1024):  # Much faster than one by one.
            for record in source.__getitems__(range(start, min(start + 1024, len(source)))):
                yield record | {"text": record["text"].decode()}

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict({"text": tfds.features.Text(), **self._features()})
        return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=features)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        return {split: [functools.partial(self._keyed_records, split)] for split in self._splits}

    def _keyed_records(self, split: str) -> Iterator[tuple[int, Example]]:
        return enumerate(self._records(split))

    def prepare(self) -> None:
        """Writes every split to the cache, unless it is there."""
        tfds.disable_progress_bar()
        # Standard output is for results.
        with filelock.FileLock(self._lock), contextlib.redirect_stdout(io.StringIO()):
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            try:
                self.download_and_prepare(download_config=config)
            except RuntimeError as error:  # How ArrayRecord reports a full disk.
                if "write() failed" not in str(error):
                    raise
                raise UserError(f"could not write to the cache: {error}") from error
            if not self._stored_digest.exists():
                self._stored_digest.write_bytes(self._digest())
        if not self.info.splits:  # Another builder prepared the files after this one was made.
            self.info.read_from_directory(self.data_dir)

    def _delete_if_damaged(self) -> None:
        """Deletes prepared files that are not as they were written, so that they are rebuilt."""
        if not self._stored_digest.exists() or self._stored_digest.read_bytes() != self._digest():
            self._stored_digest.unlink(missing_ok=True)
            shutil.rmtree(self._folder / self.name, ignore_errors=True)

    def _digest(self) -> bytes:
        files = (self._folder / self.name / str(self.VERSION)).glob("*")
        return fingerprint({path.name: file_sha256(path) for path in files}).encode()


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
        """Returns the unlabelled texts of one length: their own file's, or the training texts."""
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
