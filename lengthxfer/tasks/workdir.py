"""A run's folder. It belongs to one config and one set of input files, for good."""

import contextlib
import importlib.metadata
import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import changed_values, flat_defaults, flatten
from lengthxfer.errors import UserError
from lengthxfer.inference import folder as model_folder
from lengthxfer.inference.model import TrainedModel
from lengthxfer.storage import fingerprint, folder_path, is_remote, read_record, write_record
from lengthxfer.training import hosts
from lengthxfer.training.devices import Devices

FORMAT_VERSION = 1
CONFIG, RESULTS, MODEL = "config.json", "results.json", "model"
_OURS = {RESULTS, "fold_0", "checkpoints", "metrics.jsonl", "predictions.json", "tokenizer.json"}
_PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")

Folder = str | os.PathLike[str]


def default_folder(config: ConfigDict) -> Path:
    """Named after what differs from the defaults, so that new keys don't move old runs."""
    changes = changed_values(config)
    parts = (
        Path(config.data.name).name,
        config.model.name,
        config.data.get("direction", config.task),
    )
    return Path("runs") / "-".join([*parts, fingerprint(changes)])


class Workdir:
    """Only the leading process reads and writes through this class; the others wait for it."""

    def __init__(self, folder: Folder, config: ConfigDict, on: Sequence[Any] = ()) -> None:
        """Refuses a folder that holds another run, and writes nothing yet.

        The run is to use the devices it is `on`, or else all.
        """
        self._config, self._started = config, time.monotonic()
        self.path = folder_path(folder)
        members = sorted(on or jax.devices(), key=lambda device: (device.process_index, device.id))
        self.devices = Devices(tuple(members), config.train.parallel, config.train.accumulation)
        hosts.on_leader(self._check_config)

    @contextlib.contextmanager
    def claim(self, checksums: Mapping[str, str]) -> Iterator[None]:
        """Holds the folder for this run, and records or checks the files that it reads."""
        with contextlib.ExitStack() as held:
            hosts.on_leader(lambda: self._take(checksums, held))
            yield

    def results(self) -> dict[str, Any]:
        """Those of a run that has finished; else empty."""
        path = self.path / RESULTS
        return dict(hosts.on_leader(lambda: self._read(RESULTS) if path.exists() else {}))

    def write(self, name: str, record: Mapping[str, Any]) -> None:
        hosts.on_leader(lambda: write_record(self.path / name, FORMAT_VERSION, record))

    def save_model(self, model: TrainedModel) -> None:
        hosts.on_leader(lambda: model_folder.save(model, self.path / MODEL, overwrite=True))

    def finish(self, results: Mapping[str, Any], earlier_seconds: float) -> dict[str, Any]:
        """Stores a task's results with what it takes to repeat them, and returns it all.

        `earlier_seconds` were spent on training before this process resumed it.
        """
        versions = {"lengthxfer": lengthxfer.__version__, "python": platform.python_version()}
        provenance = {
            "config": self._config.to_dict(),
            "checksums": hosts.on_leader(lambda: self._read(CONFIG)["checksums"]),
            "versions": versions | {name: importlib.metadata.version(name) for name in _PACKAGES},
            "devices": [device.device_kind for device in self.devices.members],
            "wall_seconds": earlier_seconds + time.monotonic() - self._started,
        }
        self.write(RESULTS, {**results, **provenance})
        return self.results()

    def _take(self, checksums: Mapping[str, str], held: contextlib.ExitStack) -> None:
        if not is_remote(self.path):  # A bucket has no locks, and no folders to make.
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
            except filelock.Timeout:
                raise UserError(f"another process is running in {self.path}") from None
        self._check_config()  # Again: another run may have come since.
        if not (self.path / CONFIG).exists():
            record = {"config": self._config.to_dict(), "checksums": checksums}
            write_record(self.path / CONFIG, FORMAT_VERSION, record)
        stored = self._read(CONFIG)["checksums"]
        if changed := [name for name in stored if stored[name] != checksums.get(name)]:
            raise self._taken(f"a run on different files ({', '.join(changed)} changed)")

    def _check_config(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise UserError(f"--workdir {self.path} is a file, not a folder")
        if not (self.path / CONFIG).exists():
            if found := _OURS.intersection(path.name for path in self.path.iterdir()):
                raise self._taken(f"{min(found)} but no {CONFIG}")
            return
        stored, wanted = self._read(CONFIG)["config"], flatten(self._config.to_dict())
        if stored["task"] != wanted["task"]:
            raise self._taken(f"a run with a different config, of the {stored['task']} task")
        # Keys that were added after a run was stored had their defaults in it.
        if differences := [
            f"{key} is {value!r} there and {wanted.get(key)!r} here"
            for key, value in (flat_defaults(stored["task"]) | flatten(stored)).items()
            if value != wanted.get(key)
        ]:
            raise self._taken(f"a run with a different config ({'; '.join(differences)})")

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(self.path / name, FORMAT_VERSION)

    def _taken(self, by: str) -> UserError:
        return UserError(f"{self.path} holds {by}; choose another --workdir")
