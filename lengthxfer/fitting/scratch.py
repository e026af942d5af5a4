"""Where the checkpoints of a model on a user's texts lie until that model is safe."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.data.splits import Splits
from lengthxfer.methods.table import METHODS
from lengthxfer.storage import cache_folder, fingerprint


@contextlib.contextmanager
def scratch_folder(
    config: ConfigDict, splits: Splits, checksums: Mapping[str, str]
) -> Iterator[Path]:
    """Gives a folder in the cache. It stays only after a failure, for a repeat to continue."""
    digest = hashlib.sha256(splits.labelled.labels.tobytes())
    if splits.class_weights is not None:
        digest.update(splits.class_weights.tobytes())
    for text in splits.labelled.texts:
        digest.update(hashlib.sha256(text.encode()).digest())
    versions = lengthxfer.__version__, METHODS[config.model.name].version, splits.segmenter.version
    key = fingerprint([versions, config.to_dict(), checksums, digest.hexdigest()])
    folder = cache_folder() / "training" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        yield folder
        shutil.rmtree(folder)
