"""What our TFDS builders share: no TensorFlow, and prepared data keyed by content."""

import abc
import contextlib
import functools
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import tensorflow_datasets as tfds

from lengthxfer.storage import cache_folder, fingerprint

Example = dict[str, Any]


class Builder(tfds.core.dataset_builder.ShardBasedBuilder):
    """Streams records to ArrayRecord files in their own order, in constant memory."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, checksums: Mapping[str, str], splits: Sequence[str]) -> None:
        self.checksums, self._splits = dict(checksums), splits
        # TFDS keys prepared data by name and version alone, which would hide an edited file.
        self._folder = cache_folder() / "datasets" / fingerprint(self.checksums)
        super().__init__(data_dir=self._folder, file_format="array_record")

    @abc.abstractmethod
    def _features(self) -> Mapping[str, Any]: ...

    @abc.abstractmethod
    def _records(self, split: str) -> Iterable[Example]: ...

    def read(self, split: str) -> Iterator[Example]:
        """One split, prepared on first use, with its `text` decoded."""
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
        tfds.disable_progress_bar()
        self._folder.mkdir(parents=True, exist_ok=True)
        # Standard output is for results.
        with filelock.FileLock(self._folder / ".lock"), contextlib.redirect_stdout(io.StringIO()):
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            self.download_and_prepare(download_config=config)
        if not self.info.splits:  # Another builder prepared the files after this one was made.
            self.info.read_from_directory(self.data_dir)
