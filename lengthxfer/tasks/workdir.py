"""A run's folder. It belongs to one config and one set of input files, for good."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from lengthxfer.config import default_config, flatten
from lengthxfer.errors import UserError
from lengthxfer.storage import fingerprint, read_record, write_record

FORMAT_VERSION = 1
CONFIG, RESULTS = "config.json", "results.json"


def default_folder(config: ConfigDict) -> Path:
    """Named after what differs from the defaults, so that new keys don't move old runs."""
    changes = _changes(config.to_dict())
    name = f"{config.data.name}-{config.model.name}-{config.data.direction}-{fingerprint(changes)}"
    return Path("runs") / name


def check_free(folder: Path, config: ConfigDict) -> None:
    """Refuses a folder that holds another run. Writes nothing."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--workdir {folder} is a file, not a folder")
    if not (folder / CONFIG).exists():
        if (folder / RESULTS).exists() or any(folder.glob("fold_*")):
            raise UserError(f"{folder} holds results but no {CONFIG}; choose another --workdir")
        return
    stored = _with_defaults(read_record(folder / CONFIG, FORMAT_VERSION)["config"])
    wanted = flatten(config.to_dict())
    if differences := [
        f"{key} is {value!r} there and {wanted.get(key)!r} here"
        for key, value in stored.items()
        if value != wanted.get(key)
    ]:
        raise UserError(
            f"{folder} holds a run with a different config ({'; '.join(differences)}); "
            "choose another --workdir"
        )


@contextlib.contextmanager
def claim(folder: Path, config: ConfigDict, checksums: Mapping[str, str]) -> Iterator[None]:
    """Holds the folder for this process, and records or checks whose it is."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another process is running in {folder}") from None
    with lock:
        check_free(folder, config)
        if not (folder / CONFIG).exists():
            record = {"config": config.to_dict(), "checksums": checksums}
            write_record(folder / CONFIG, FORMAT_VERSION, record)
        stored = read_record(folder / CONFIG, FORMAT_VERSION)["checksums"]
        if changed := [name for name in stored if stored[name] != checksums.get(name)]:
            raise UserError(
                f"{folder} holds a run on different files ({', '.join(changed)} changed); "
                "choose another --workdir"
            )
        yield


def _with_defaults(config: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, with the keys that were added since at their defaults."""
    return flatten(default_config().to_dict()) | flatten(config)


def _changes(config: Mapping[str, Any]) -> dict[str, Any]:
    defaults = _with_defaults({})
    return {key: value for key, value in flatten(config).items() if value != defaults.get(key)}
