"""The store of results. Each records its configs and code versions, so a stale one shows."""

import dataclasses
import functools
import json
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import Row, make_config
from lengthxfer.storage import atomic_file
from lengthxfer.sweeps import runner
from lengthxfer.sweeps.cells import Cell
from lengthxfer.tasks import provenance

RESULTS = epath.Path(Path(__file__).parents[1] / "results")
RUNS = epath.Path("runs")

Measure = Callable[..., dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Result(Cell):
    """One file of the store: a run's results, or the values of a measurement.

    Attributes:
        other_configs: Those that it depends on beside its own, such as its pretraining's.
        label: Names the file, in place of the config.
    """

    other_configs: Sequence[ConfigDict] = ()
    label: str = ""

    @property
    def name(self) -> str:
        return self.label or super().name

    def why_stale(self) -> str:
        if not self.is_finished():
            return ""
        record = self.read()
        others = record["other_configs"]
        if len(others) != len(self.other_configs):
            return f"it had {len(others)} other configs, not {len(self.other_configs)}"
        pairs = zip([record, *others], [self.config, *self.other_configs], strict=True)
        return "; ".join(reason for pair in pairs for reason in _differences(*pair))

    def is_current(self) -> bool:
        return self.is_finished() and not self.why_stale()

    def is_usable(self) -> bool:
        """Tells whether it is current, or else stale under `--allow-stale`, and then warns."""
        if script.allows_stale() and (reason := self.why_stale()):
            name = f"{self.folder.name}/{self.name}"
            print(f"warning: using {name}, which is stale, since {reason}", file=sys.stderr)
            return True
        return self.is_current()

    def write(self, results: Mapping[str, Any]) -> None:
        """Stores results on one line. A run's own state the code versions that it began with."""
        others = [_provenance(config) for config in self.other_configs]
        super().write({**_provenance(self.config), **results, "other_configs": others})
        line = json.dumps(json.loads(self.path.read_bytes()))
        with atomic_file(self.path) as file:
            file.write(line.encode() + b"\n")


def stored(folder: str, uses: Sequence[Row] = ()) -> Callable[[Measure], Measure]:
    """Keeps a function's results in `results/FOLDER`, and calls it only for missing or stale ones.

    The function takes one or more configs, and any numbers or words that go into the file's
    name. It returns numbers, or lists of them, by name; they are kept to four places. `uses`
    names further configs that every call depends on.
    """

    def decorate(measure: Measure) -> Measure:
        @functools.wraps(measure)
        def read_or_measure(*arguments: Any) -> dict[str, Any]:
            config, *others = [each for each in arguments if isinstance(each, ConfigDict)]
            words = [str(each) for each in arguments if not isinstance(each, ConfigDict)]
            label = "-".join([provenance.run_name(config), *words]).lstrip("-")
            result = Result(config, RESULTS / folder, [*others, *map(make_config, uses)], label)
            if not result.is_usable():
                _measure(result, lambda: measure(*arguments))
            return result.read()["values"]

        return read_or_measure

    return decorate


def run(config: ConfigDict) -> dict[str, Any]:
    """Trains a config in its workdir, unless that has finished, and returns its results."""
    set_aside_if_stale(config)
    return runner.train(config, workdir(config))


def workdir(config: ConfigDict) -> epath.Path:
    return RUNS / provenance.run_name(config)


def set_aside_if_stale(config: ConfigDict) -> None:
    """Moves a config's workdir to `runs/stale/`, if other defaults or older code began it."""
    folder = workdir(config)
    record = folder / "config.json"
    if record.exists() and (reasons := _differences(json.loads(record.read_bytes()), config)):
        print(f"{folder}: stale, since {'; '.join(reasons)}", file=sys.stderr)
        (RUNS / "stale").mkdir(exist_ok=True)
        folder.rename(RUNS / "stale" / f"{folder.name}-{uuid.uuid4().hex[:8]}")


def _measure(result: Result, measure: Callable[[], dict[str, Any]]) -> None:
    state = f"stale, since {result.why_stale()}" if result.is_finished() else "missing"
    print(f"{result.folder.name}/{result.name}: {state}; measuring", file=sys.stderr)
    values = {name: np.round(value, 4).tolist() for name, value in measure().items()}
    result.write({"values": values})


def _provenance(config: ConfigDict) -> dict[str, Any]:
    return {"config": config.to_dict(), "code_versions": provenance.code_versions(config)}


def _differences(record: Mapping[str, Any], config: ConfigDict) -> list[str]:
    of_config = provenance.config_differences(record, config)
    return of_config + provenance.code_differences(record, config)
