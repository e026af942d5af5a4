"""The texts of a TFDS data set that is already prepared. Nothing is downloaded or built."""

import os
from collections.abc import Iterator
from pathlib import Path

from lengthxfer.errors import UserError, quoted

_RECORDS_AT_ONCE = 256


class Shards:
    """The files of a data set's `train` split, under `TFDS_DATA_DIR`."""

    def __init__(self, name: str, feature: str) -> None:
        """`name` is TFDS's own, such as `c4/en:3.0.1`, and `feature` holds the text."""
        import tensorflow_datasets as tfds  # Slow to import.
        from tensorflow_datasets.core.read_only_builder import builder_from_files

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
                f"pass --config.data.text_column with one of its own: {quoted(texts) or 'none'}"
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
            for start in range(0, len(source), _RECORDS_AT_ONCE):
                yield from source.__getitems__(range(len(source))[start:][:_RECORDS_AT_ONCE])
