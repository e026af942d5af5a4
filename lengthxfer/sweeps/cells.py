"""One run of a sweep, and the small file that stands for it once it has finished."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer.storage import read_record, write_record
from lengthxfer.tasks.provenance import code_differences, config_differences, run_name

FORMAT_VERSION = 1
_LEFT_IN_THE_WORKDIR = ("stages", "calibration")


@dataclasses.dataclass(frozen=True)
class Cell:
    """A config and its stored results. The config alone names it, so sweeps can share a folder."""

    config: ConfigDict
    folder: epath.Path

    @property
    def name(self) -> str:
        return run_name(self.config)

    @property
    def path(self) -> epath.Path:
        return self.folder / f"{self.name}.json"

    def is_finished(self) -> bool:
        return bool(self.path.exists())

    def why_stale(self) -> str:
        """Says why today's defaults or code would not give the stored results; else is empty."""
        if not self.is_finished():
            return ""
        record = self.read()
        reasons = config_differences(record, self.config) + code_differences(record, self.config)
        return "; ".join(reasons)

    def read(self) -> dict[str, Any]:
        return read_record(self.path, FORMAT_VERSION)

    def write(self, results: Mapping[str, Any]) -> None:
        record = dict(results)
        if "folds" in record:
            record["folds"] = [
                {key: value for key, value in fold.items() if key not in _LEFT_IN_THE_WORKDIR}
                for fold in record["folds"]
            ]
        write_record(self.path, FORMAT_VERSION, record)
