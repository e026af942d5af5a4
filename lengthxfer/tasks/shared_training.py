"""Reuses trained folds from sibling workdirs, whose runs differ only in what they score."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from lengthxfer.config import flatten
from lengthxfer.data.splits import Splits
from lengthxfer.methods.table import METHODS, has_short_source
from lengthxfer.storage import atomic_folder, fingerprint
from lengthxfer.tasks.provenance import CHANGE_NO_RESULT

_MARK = ".training"
_FOR_SCORING = {
    *("data.target", "data.direction", "data.score_on", "data.unlabeled"),
    *("model.calibration", "model.target_shares"),
}
_log = logging.getLogger(__name__)


def training_key(config: ConfigDict, splits: Splits, checksums: Mapping[str, str]) -> str:
    """Returns a key that is equal for runs whose folds train alike.

    The texts count, since a run drops those that it will score.
    """
    ignored = {*_FOR_SCORING, *CHANGE_NO_RESULT}
    ignored |= {"train.folds"} if config.train.steps is None else set()
    values = {key: x for key, x in flatten(config.to_dict()).items() if key not in ignored}
    texts = splits.labelled.texts, splits.labelled.labels.tolist()
    versions = METHODS[config.model.name].version, splits.segmenter.version
    return fingerprint([values, versions, has_short_source(config), texts, checksums])


def reuse_folds(folder: Path, key: str, folds: int) -> None:
    """Copies the finished folds that `folder` lacks from workdirs beside it with the same key."""
    (folder / _MARK).write_text(key)
    for mark in sorted(folder.parent.glob(f"*/{_MARK}")):
        if mark.read_text() != key or not (mark.parent / "results.json").exists():
            continue
        for name in (f"fold_{fold}" for fold in range(folds)):
            if (mark.parent / name).exists() and not (folder / name).exists():
                _log.info("%s is taken from %s, which trains alike", name, mark.parent)
                with atomic_folder(folder / name) as partial:
                    shutil.copytree(mark.parent / name, partial, dirs_exist_ok=True)
