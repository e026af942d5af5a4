"""A run's folder. It belongs to one config and one set of input files, but may be extended."""

import contextlib
import dataclasses
import importlib.metadata
import logging
import os
import platform
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

import lengthxfer
from lengthxfer import migrations
from lengthxfer.errors import UserError
from lengthxfer.fitting.run_record import CONFIG, RunRecord, git_commit
from lengthxfer.inference import folder as model_folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.storage import atomic_folder, folder_path, is_remote, read_record, write_record
from lengthxfer.text.sentences import SPLITTER_VERSION
from lengthxfer.training import hosts
from lengthxfer.training.checkpoints import Checkpoint
from lengthxfer.training.progress import History

RESULTS = "results.json"
MODEL = "model"
_TRAINING_KEY = ".training"
_OURS = {RESULTS, "fold_0", "checkpoints", "metrics.jsonl", "predictions.json", "tokenizer.json"}
_PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")

_log = logging.getLogger(__name__)


class Workdir:
    """Reads and writes a run's records. Only the leading process does; the others wait for it.

    Attributes:
        splitter_version: Of the sentence splitter that the run began with.
    """

    def __init__(self, folder: str | os.PathLike[str], config: dict[str, Any]) -> None:
        """Opens the workdir of a config's `to_dict()`, unless it holds another run.

        Nothing is written yet.
        """
        self._record, self._started = RunRecord.of(config), time.monotonic()
        self.path = folder_path(folder)
        versions = hosts.on_leader(lambda: self._stored().code_versions)
        self.splitter_version = versions.get("sentence_splitter", SPLITTER_VERSION)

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
        hosts.on_leader(lambda: write_record(self.path / name, migrations.RUN, record))

    def save_model(self, model: Classifier) -> None:
        hosts.on_leader(lambda: model_folder.save(model, self.path / MODEL, overwrite=True))

    def reuse_folds(self, key: str, folds: int) -> None:
        """Copies the finished folds that it lacks from local workdirs beside it with this key."""
        folder = Path(self.path)
        (folder / _TRAINING_KEY).write_text(key)
        for mark in sorted(folder.parent.glob(f"*/{_TRAINING_KEY}")):
            if mark.read_text() != key or not (mark.parent / RESULTS).exists():
                continue
            for name in (f"fold_{fold}" for fold in range(folds)):
                if (mark.parent / name).exists() and not (folder / name).exists():
                    _log.info("%s is taken from %s, which trains alike", name, mark.parent)
                    with atomic_folder(folder / name) as partial:
                        shutil.copytree(mark.parent / name, partial, dirs_exist_ok=True)

    def finish(self, results: Mapping[str, Any], history: History) -> dict[str, Any]:
        """Stores a task's results with what it takes to repeat them, and returns it all."""
        versions = {"lengthxfer": lengthxfer.__version__, "python": platform.python_version()}
        values = self._record.values
        provenance = {
            "steps": history.steps,
            "resumed_from_step": history.resumed_from_step,
            "initialised_from": values["train.init_from"] or values["model.pretrained"] or None,
            **history.work.rates(),
            "git_commit": hosts.on_leader(git_commit),
            **hosts.on_leader(lambda: dataclasses.asdict(self._stored())),
            "config": self._record.config,  # It may differ in how the work is done.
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
        stored = self._stored()  # Again: another run may have come since.
        if not (self.path / CONFIG).exists():
            if init_from := stored.values["train.init_from"]:
                Checkpoint(init_from)  # A mistyped name must not claim the folder.
            self._store(dataclasses.replace(stored, checksums=dict(checksums)))
            return
        if changes := self._record.code_differences(stored):
            _log.warning(
                "warning: the run in %s is stale (%s); a new workdir may give other numbers",
                self.path,
                "; ".join(changes),
            )
        if changed := [name for name, x in stored.checksums.items() if x != checksums.get(name)]:
            raise self._taken(f"a run on different files ({', '.join(changed)} changed)")
        if raised := self._record.raised_limits(stored):
            self._extend(stored, raised)

    def _extend(self, stored: RunRecord, raised: Sequence[str]) -> None:
        """Reopens the run under higher limits. Its results so far stay, under another name."""
        _log.info("Extending the run in %s to a higher %s", self.path, " and ".join(raised))
        if (self.path / RESULTS).exists():
            (self.path / RESULTS).replace(
                self.path / f"results-{self._read(RESULTS)['steps']}.json"
            )
        self._store(dataclasses.replace(stored, config=self._record.config))

    def _stored(self) -> RunRecord:
        """Returns the record that the run began with, and refuses another run's folder."""
        if not self.path.exists():
            return self._record
        if not self.path.is_dir():
            raise UserError(f"--workdir {self.path} is a file, not a folder")
        if not (self.path / CONFIG).exists():
            if found := _OURS.intersection(path.name for path in self.path.iterdir()):
                raise self._taken(f"{min(found)} but no {CONFIG}")
            return self._record
        stored = RunRecord.read(self.path / CONFIG)
        raised = self._record.raised_limits(stored)
        if differences := self._record.config_differences(stored, raised):
            raise self._taken(f"a run with a different config ({'; '.join(differences)})")
        return stored

    def _store(self, record: RunRecord) -> None:
        write_record(self.path / CONFIG, migrations.RUN, dataclasses.asdict(record))

    def _read(self, name: str) -> dict[str, Any]:
        return read_record(self.path / name, migrations.RUN)

    def _taken(self, by: str) -> UserError:
        return UserError(f"{self.path} holds {by}; choose another --workdir")
