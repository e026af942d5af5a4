"""What decides a run's numbers. Its name, and whether a stored run is the same, follow from it."""

import dataclasses
import json
import shutil
import subprocess
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Self

from etils import epath

import lengthxfer
from lengthxfer import migrations
from lengthxfer.config import flat_defaults, flatten
from lengthxfer.data.named_sets import REVIEW_SETS
from lengthxfer.errors import UserError
from lengthxfer.keys import CHANGE_NO_RESULT
from lengthxfer.methods.registry import METHODS
from lengthxfer.storage import fingerprint, read_record
from lengthxfer.text.sentences import SPLITTER_VERSION

CONFIG = "config.json"
ROWS_VERSION = 2  # Raise it when `data/masking.py` gives a seed other rows or masks.


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """A run's config, the checksums of its input files, and the versions of its code.

    A workdir's config.json holds these three fields, and results and cells repeat them.
    """

    config: dict[str, Any]
    checksums: dict[str, str]
    code_versions: dict[str, int]

    @classmethod
    def of(cls, config: dict[str, Any], checksums: Mapping[str, str] | None = None) -> Self:
        """Returns the record of a run of today's code, from its config's `to_dict()`."""
        task, entry = config["task"], METHODS.get(config["model"]["name"])
        versions = {"method": entry.version if entry and task != "pretrain" else 1}
        if task == "transfer" and config["data"]["name"] not in REVIEW_SETS:
            versions["sentence_splitter"] = SPLITTER_VERSION
        if task == "pretrain":
            versions["pretraining_rows"] = ROWS_VERSION
        return cls(json.loads(json.dumps(config)), dict(checksums or {}), versions)

    @classmethod
    def read(cls, path: epath.Path) -> Self:
        """Reads the record in a workdir's config.json, in its results or in a cell."""
        stored = read_record(path, migrations.RUN)
        try:
            return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls)})
        except KeyError as missing:
            raise UserError(f"{path} is damaged: it has no {missing}") from None

    @property
    def values(self) -> dict[str, Any]:
        """The config by dotted key. Keys that were added after the run had their defaults in it."""
        return flat_defaults(self.config["task"]) | flatten(self.config)

    @property
    def changes(self) -> dict[str, Any]:
        """The values that differ from today's defaults."""
        values, defaults = self.values, flat_defaults(self.config["task"])
        return {key: values[key] for key in defaults if values[key] != defaults[key]}

    @property
    def name(self) -> str:
        """Depends only on the changes, so that a new key renames no run."""
        values = self.values
        data = Path(values["data.name"]).name.replace(":", "-")  # Some file systems allow no colon.
        kind = values.get("data.direction", values["task"])
        return "-".join([data, values["model.name"], kind, fingerprint(self.changes)])

    def name_in(self, folder: epath.Path, file_of: Callable[[str], str]) -> str:
        """Returns the name of this run in a folder of runs, whose records are `file_of` a name.

        A run keeps the name that it was stored under, even if a key has since been renamed.
        """
        own = self.name
        if (folder / file_of(own)).exists() or not folder.exists():
            return own
        prefix = own[: own.rindex("-") + 1]
        names = (path.name.removesuffix(".json") for path in folder.iterdir())
        for name in sorted(name for name in names if name.startswith(prefix)):
            path = folder / file_of(name)
            if path.exists() and self._is_in(path):
                return name
        return own

    def workdir_in(self, runs: epath.Path) -> epath.Path:
        """Returns this run's workdir in a folder of them."""
        return runs / self.name_in(runs, lambda name: f"{name}/{CONFIG}")

    def _is_in(self, path: epath.Path) -> bool:
        try:
            return self.read(path).changes == self.changes
        except UserError:  # Another run's damage must not stop this one.
            return False

    def key(self, *more: Any, ignoring: Collection[str] = ()) -> str:
        """Returns a fingerprint that is equal for runs which train alike, on `more` too."""
        ignored = {*CHANGE_NO_RESULT, *ignoring}
        values = {key: value for key, value in self.values.items() if key not in ignored}
        return fingerprint([values, self.checksums, self.code_versions, *more])

    def config_differences(self, stored: Self, allowed: Collection[str] = ()) -> list[str]:
        """Lists the keys on which a stored run would train otherwise than this one."""
        if stored.config["task"] != self.config["task"]:
            return [f"it is of the {stored.config['task']} task"]
        there = stored.values
        if self.values["train.dtype"] == "auto":  # It leaves the type open.
            allowed = [*allowed, "train.dtype"]
        return [
            f"{key} is {there[key]!r} there and {value!r} here"
            for key, value in self.values.items()
            if value != there[key] and key not in (*CHANGE_NO_RESULT, *allowed)
        ]

    def code_differences(self, stored: Self) -> list[str]:
        """Lists the code that has changed its numbers since a run was stored."""
        return [
            f"it had version {old} of the {name.replace('_', ' ')}, not {version}"
            for name, version in self.code_versions.items()
            if (old := stored.code_versions.get(name, version)) != version
        ]

    def raised_limits(self, stored: Self) -> list[str]:
        """Lists the limits on training that this run sets higher than a stored one."""
        here, there = self.values, stored.values
        if METHODS[here["model.name"]].is_baseline:  # Its later parts may rest on an earlier one.
            return []
        return [
            key
            for key in ("train.steps", "train.epochs")
            if there[key] is not None and (here[key] is None or here[key] > there[key])
        ]


def git_commit() -> str | None:
    """Returns the commit of the checkout that the package runs from, marked if it was edited."""
    root = Path(lengthxfer.__file__).parents[1]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None
