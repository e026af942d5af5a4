"""One run of a sweep, and the small file that stands for it once it has finished."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer.storage import read_record, write_record
from lengthxfer.tasks.workdir import default_folder

FORMAT_VERSION = 1
_LEFT_IN_THE_WORKDIR = ("stages", "calibration")


@dataclasses.dataclass(frozen=True)
class Cell:
    """Its name follows from its config alone, so sweeps that overlap can share a folder."""

    config: ConfigDict
    folder: epath.Path

    @property
    def name(self) -> str:
        return default_folder(self.config).name

    @property
    def path(self) -> epath.Path:
        return self.folder / f"{self.name}.json"

    def is_finished(self) -> bool:
        return bool(self.path.exists())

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
