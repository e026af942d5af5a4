"""Naming a run after its config, and telling whether today's code would give a stored result."""

import shutil
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import changed_values, flat_defaults, flatten
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.methods.table import METHODS
from lengthxfer.storage import fingerprint
from lengthxfer.text.sentences import SPLITTER_VERSION

# Beyond rounding, these only say how the work is done. A resumed run may change them.
CHANGE_NO_RESULT = (
    *("train.parallel", "train.sharding", "train.accumulation", "train.remat", "train.fast_path"),
    *("train.checkpoint_seconds", "train.keep_checkpoints", "train.log_every"),
)
ROWS_VERSION = 2  # Raise it when `data/masking.py` gives a seed other rows or masks.


def run_name(config: ConfigDict) -> str:
    """Names a run after what differs from the defaults, so that new keys don't rename old runs."""
    kind = config.data.get("direction", config.task)
    changes = fingerprint(changed_values(config))
    data = Path(config.data.name).name.replace(":", "-")  # Some file systems allow no colon.
    return "-".join([data, config.model.name, kind, changes])


def code_versions(config: ConfigDict) -> dict[str, int]:
    """Returns the versions of the code that decide a config's numbers, as results store them."""
    entry = METHODS.get(config.model.name)
    versions = {"method": entry.version if entry and config.task != "pretrain" else 1}
    if config.task == "transfer" and config.data.name not in REVIEW_SETS:
        versions["sentence_splitter"] = SPLITTER_VERSION
    if config.task == "pretrain":
        versions["pretraining_rows"] = ROWS_VERSION
    return versions


def config_differences(
    record: Mapping[str, Any], config: ConfigDict, allowed: Collection[str] = ()
) -> list[str]:
    """Lists the keys on which a stored record's config would train otherwise than this one."""
    stored, wanted = record["config"], flatten(config.to_dict())
    if stored["task"] != config.task:
        return [f"it is of the {stored['task']} task"]
    # Keys that were added after a run was stored had their defaults in it.
    return [
        f"{key} is {value!r} there and {wanted.get(key)!r} here"
        for key, value in (flat_defaults(config.task) | flatten(stored)).items()
        if value != wanted.get(key) and key not in (*CHANGE_NO_RESULT, *allowed)
    ]


def raised_limits(record: Mapping[str, Any], config: ConfigDict) -> list[str]:
    """Lists the limits on training that this config sets higher than a stored record's."""
    entry, stored = METHODS.get(config.model.name), record["config"]["train"]
    if entry and entry.is_baseline:  # A later part may rest on the one that would go on.
        return []
    return [
        f"train.{key}"
        for key in ("steps", "epochs")
        if stored[key] is not None
        and (config.train[key] is None or config.train[key] > stored[key])
    ]


def git_commit() -> str | None:
    """Returns the commit of the checkout that the package runs from, marked if it was edited."""
    root = Path(lengthxfer.__file__).parents[1]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None


def code_differences(record: Mapping[str, Any], config: ConfigDict) -> list[str]:
    """Lists the code that has changed its numbers since a record was stored."""
    stored = record.get("code_versions", {})
    return [
        f"it had version {stored.get(name, 1)} of the {name.replace('_', ' ')}, not {version}"
        for name, version in code_versions(config).items()
        if stored.get(name, 1) != version
    ]
