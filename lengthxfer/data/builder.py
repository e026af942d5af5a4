"""What our TFDS builders share: no TensorFlow, and prepared data keyed by content."""

import abc
import contextlib
import functools
import io
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import tensorflow_datasets as tfds

from lengthxfer.storage import cache_folder, file_sha256, fingerprint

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
            self.download_and_prepare(download_config=config)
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
