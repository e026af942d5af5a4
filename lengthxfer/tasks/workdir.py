"""A run's folder. It belongs to one config and one set of input files, but may be extended."""

import contextlib
import importlib.metadata
import logging
import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import filelock
import jax
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.errors import UserError
from lengthxfer.inference import folder as model_folder
from lengthxfer.inference.model import TrainedModel
from lengthxfer.storage import folder_path, is_remote, read_record, write_record
from lengthxfer.tasks.provenance import (
    code_differences,
    code_versions,
    config_differences,
    git_commit,
    raised_limits,
)
from lengthxfer.text.sentences import SPLITTER_VERSION
from lengthxfer.training import hosts
from lengthxfer.training.checkpoints import Checkpoint
from lengthxfer.training.progress import History

FORMAT_VERSION = 1
CONFIG = "config.json"
RESULTS = "results.json"
MODEL = "model"
_OURS = {RESULTS, "fold_0", "checkpoints", "metrics.jsonl", "predictions.json", "tokenizer.json"}
_PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")

_log = logging.getLogger(__name__)


class Workdir:
    """Reads and writes a run's records. Only the leading process does; the others wait for it.

    Attributes:
        splitter_version: Of the sentence splitter that the run began with.
    """

    def __init__(self, folder: str | os.PathLike[str], config: ConfigDict) -> None:
        """Opens a workdir, unless it holds another run. Nothing is written yet."""
        self._config, self._started = config, time.monotonic()
        self.path = folder_path(folder)
        self._versions = hosts.on_leader(self._check_folder)
        self.splitter_version = self._versions.get("sentence_splitter", SPLITTER_VERSION)

    @contextlib.contextmanager
    def claim(self, checksums: Mapping[str, str]) -> Iterator[None]:
        """Holds the folder for this run, and records or checks the files that it reads."""
        with contextlib.ExitStack() as held:
            hosts.on_leader(lambda: self._take(checksums, held))
            yield

    def results(self) -> dict[str, Any]:
        """Returns the stored results, or `{}` if the run has not finished."""
        path = self.path / RESULTS
        return dict(hosts.on_leader(lambda: self._read(RESULTS) if path.exists() else {}))

    def write(self, name: str, record: Mapping[str, Any]) -> None:
        hosts.on_leader(lambda: write_record(self.path / name, FORMAT_VERSION, record))

    def save_model(self, model: TrainedModel) -> None:
        hosts.on_leader(lambda: model_folder.save(model, self.path / MODEL, overwrite=True))

    def finish(self, results: Mapping[str, Any], history: History) -> dict[str, Any]:
        """Stores a task's results with what it takes to repeat them, and returns it all."""
        versions = {"lengthxfer": lengthxfer.__version__, "python": platform.python_version()}
        provenance = {
            "steps": history.steps,
            "resumed_from_step": history.resumed_from_step,
            "initialised_from": self._config.train.init_from
            or self._config.model.pretrained
            or None,
            **history.work.rates(),
            "git_commit": hosts.on_leader(git_commit),
            "code_versions": self._versions,
            "config": self._config.to_dict(),
            "checksums": hosts.on_leader(lambda: self._read(CONFIG)["checksums"]),
            "versions": versions | {name: importlib.metadata.version(name) for name in _PACKAGES},
            "devices": [device.device_kind for device in jax.devices()],
            "wall_seconds": history.earlier_seconds + time.monotonic() - self._started,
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
        self._check_folder()  # Again: another run may have come since.
        if not (self.path / CONFIG).exists():
            if self._config.train.init_from:  # A mistyped name must not claim the folder.
                Checkpoint(self._config.train.init_from)
            record = {"config": self._config.to_dict(), "checksums": checksums}
            record["code_versions"] = self._versions
            write_record(self.path / CONFIG, FORMAT_VERSION, record)
        record = self._read(CONFIG)
        if changes := code_differences(record, self._config):
            _log.warning(
                "warning: the run in %s is stale (%s); a new workdir may give other numbers",
                self.path,
                "; ".join(changes),
            )
        stored = record["checksums"]
        if changed := [name for name in stored if stored[name] != checksums.get(name)]:
            raise self._taken(f"a run on different files ({', '.join(changed)} changed)")
        if raised := raised_limits(record, self._config):
            self._extend(record, raised)

    def _extend(self, record: dict[str, Any], raised: Sequence[str]) -> None:
        """Reopens the run under higher limits. Its results so far stay, under another name."""
        _log.info("Extending the run in %s to a higher %s", self.path, " and ".join(raised))
        if (self.path / RESULTS).exists():
            (self.path / RESULTS).replace(
                self.path / f"results-{self._read(RESULTS)['steps']}.json"
            )
        write_record(
            self.path / CONFIG, FORMAT_VERSION, record | {"config": self._config.to_dict()}
        )

    def _check_folder(self) -> dict[str, int]:
        """Refuses a folder that is not this run's. Returns the code versions that it began with."""
        today = code_versions(self._config)
        if not self.path.exists():
            return today
        if not self.path.is_dir():
            raise UserError(f"--workdir {self.path} is a file, not a folder")
        if not (self.path / CONFIG).exists():
            if found := _OURS.intersection(path.name for path in self.path.iterdir()):
                raise self._taken(f"{min(found)} but no {CONFIG}")
            return today
        record = self._read(CONFIG)
        if differences := config_differences(
            record, self._config, raised_limits(record, self._config)
        ):
            raise self._taken(f"a run with a different config ({'; '.join(differences)})")
        return dict.fromkeys(today, 1) | dict(record.get("code_versions", {}))

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(self.path / name, FORMAT_VERSION)

    def _taken(self, by: str) -> UserError:
        return UserError(f"{self.path} holds {by}; choose another --workdir")
