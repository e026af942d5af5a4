"""One run of a sweep, and the small file that stands for it once it has finished."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer import migrations
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.storage import read_record, write_record

_LEFT_IN_THE_WORKDIR = ("stages", "calibration")


@dataclasses.dataclass(frozen=True)
class Cell:
    """A config and its stored results. The config alone finds it, so sweeps can share a folder.

    Attributes:
        files: Those that made the sweep's configs, and so may have registered its method or data.
    """

    config: ConfigDict
    folder: epath.Path
    files: tuple[str, ...] = ()

    @functools.cached_property
    def record(self) -> RunRecord:
        return RunRecord.of(self.config.to_dict())

    @functools.cached_property
    def name(self) -> str:
        return self.record.name_in(self.folder, lambda name: f"{name}.json")

    @property
    def path(self) -> epath.Path:
        return self.folder / f"{self.name}.json"

    def is_finished(self) -> bool:
        return bool(self.path.exists())

    def why_stale(self) -> str:
        """Says why today's defaults or code would not give the stored results; else is empty."""
        if not self.is_finished():
            return ""
        stored = RunRecord.read(self.path)
        reasons = self.record.config_differences(stored) + self.record.code_differences(stored)
        return "; ".join(reasons)

    def read(self) -> dict[str, Any]:
        return read_record(self.path, migrations.RUN)

    def write(self, results: Mapping[str, Any]) -> None:
        record = dict(results)
        if "folds" in record:
            record["folds"] = [
                {key: value for key, value in fold.items() if key not in _LEFT_IN_THE_WORKDIR}
                for fold in record["folds"]
            ]
        write_record(self.path, migrations.RUN, record)
