"""TFDS without TensorFlow: the builders of the named sets, and a set that a user has prepared."""

import abc
import contextlib
import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import tensorflow_datasets as tfds
from tensorflow_datasets.core.read_only_builder import builder_from_files

from lengthxfer.data.named_sets import REVIEW_SETS, Review, Variant, read_reviews
from lengthxfer.errors import UserError, quoted
from lengthxfer.storage import cache_folder, file_sha256, fingerprint
from lengthxfer.text.words import normalise

Example = dict[str, Any]
_RECORDS_AT_ONCE = 256


class Builder(tfds.core.dataset_builder.ShardBasedBuilder):
    """Streams records to ArrayRecord files in their own order, in constant memory."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, checksums: Mapping[str, str], splits: Sequence[str]) -> None:
        self.checksums, self._splits = dict(checksums), splits
        # TFDS keys prepared data by name and version alone, which would hide an edited file.
        self._folder = cache_folder() / "datasets" / fingerprint(self.checksums)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._folder / ".lock"
        with filelock.FileLock(self._lock), self._reporting_damage():
            super().__init__(data_dir=self._folder, file_format="array_record")

    @abc.abstractmethod
    def _features(self) -> Mapping[str, Any]: ...

    @abc.abstractmethod
    def _records(self, split: str) -> Iterable[Example]: ...

    def read(self, split: str) -> Iterator[Example]:
        """Yields the records of one split, with their `text` decoded."""
        self.prepare()
        with self._reporting_damage():
            for record in _in_order(self.as_data_source(split)):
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
        if not self.info.splits:  # Another builder prepared the files after this one was made.
            self.info.read_from_directory(self.data_dir)

    @contextlib.contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The errors of TFDS and ArrayRecord share no base class.
            problem = f"can't read the prepared data ({type(error).__name__})"
            raise UserError(f"{problem}; delete {self._folder} to prepare it again") from error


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


class PreparedShards:
    """The files of a data set's `train` split, under `TFDS_DATA_DIR`. Nothing is built."""

    def __init__(self, name: str, feature: str) -> None:
        """`name` is TFDS's own, such as `c4/en:3.0.1`, and `feature` holds the text."""
        folder = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        if "://" in folder:
            raise UserError(f"TFDS_DATA_DIR must be a local or mounted folder, not {folder}")
        try:
            info = builder_from_files(name, data_dir=Path(folder).expanduser()).info
        except Exception as error:  # TFDS's errors share no base class, and run to many lines.
            raise UserError(
                f"TFDS_DATA_DIR={folder} has no prepared data set {name!r} that can be read; "
                "name it as NAME/CONFIG:VERSION, after `tfds build --file_format=array_record`"
            ) from error
        self._format = info.file_format.value if info.file_format else "tfrecord"
        if self._format not in ("array_record", "parquet"):
            raise UserError(
                f"tfds:{name} is in {self._format} format, which needs TensorFlow; "
                "prepare it with `tfds build --file_format=array_record`"
            )
        if "train" not in info.splits:
            raise UserError(f"tfds:{name} has no train split, only {quoted(list(info.splits))}")
        features = info.features if isinstance(info.features, tfds.features.FeaturesDict) else {}
        texts = [key for key, x in features.items() if isinstance(x, tfds.features.Text)]
        if feature not in texts:
            raise UserError(
                f"tfds:{name} has no text feature {feature!r}; "
                f"set data.read to --text-column and one of its own: {quoted(texts) or 'none'}"
            )
        self._feature, self._decode = feature, info.features.deserialize_example_np
        self.files = {path.name: Path(path) for path in info.splits["train"].filepaths}

    def texts(self, path: Path) -> Iterator[str]:
        """Yields the text of each record of one file."""
        try:
            for record in self._records(path):
                yield self._decode(record)[self._feature].decode(errors="replace")
        except Exception as error:  # Nor do Arrow's and ArrayRecord's.
            raise UserError(f"{path} is damaged or incomplete: {error}") from error

    def _records(self, path: Path) -> Iterator[bytes]:
        if self._format == "parquet":  # TFDS's own reader would load the whole split.
            import pyarrow.parquet

            table = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
            for batch in table.iter_batches(_RECORDS_AT_ONCE):
                yield from batch.column(0).to_pylist()
            return
        from array_record.python.array_record_data_source import ArrayRecordDataSource

        with ArrayRecordDataSource(str(path)) as source:
            yield from _in_order(source)


def _in_order(source: Any) -> Iterator[Any]:
    """Yields the records of a data source, which is much faster for many than one by one."""
    for start in range(0, len(source), _RECORDS_AT_ONCE):
        yield from source.__getitems__(range(len(source))[start:][:_RECORDS_AT_ONCE])
