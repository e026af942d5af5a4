"""Training runs and long measurements. Both are kept in `runs/`, so that a script resumes."""

import functools
import json
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from experiments.common import results, script
from experiments.common.configs import Row, make_config
from experiments.common.tables import Folds
from lengthxfer import flags
from lengthxfer.errors import UserError
from lengthxfer.storage import atomic_file, fingerprint
from lengthxfer.sweeps import plan, runner
from lengthxfer.sweeps.cells import Cell

RUNS = epath.Path("runs")
_IN_TITLES = {
    *("data.name", "data.target", "data.direction", "data.labels", "data.max_length"),
    *("model.name", "model.pretrained", "model.train_embeddings"),
}
_FOR_PRETRAINED = ("model.pretrained_layers", "model.tuned_layers", "train.tuning_rate")

Measure = Callable[..., dict[str, Any]]


def workdir(config: ConfigDict) -> epath.Path:
    return _cell(config).record.workdir_in(RUNS)


def run(config: ConfigDict) -> dict[str, Any]:
    """Trains a config in its workdir, unless that has finished, and returns its results."""
    return runner.train(_cell(config), workdir(config))


def cached(name: str) -> Callable[[Measure], Measure]:
    """Keeps a function's results in `runs/measured/NAME`, by the values of its arguments.

    The function takes configs, numbers or words. It returns numbers, or lists of them, by name;
    they are kept to four places.
    """
    folder = RUNS / "measured" / name

    @functools.cache
    def tell_once() -> None:
        print(f"Measurements are kept in {folder}; delete it to repeat them.", file=sys.stderr)

    def decorate(measure: Measure) -> Measure:
        @functools.wraps(measure)
        def read_or_measure(*arguments: Any) -> dict[str, Any]:
            tell_once()
            plain = [x.to_dict() if isinstance(x, ConfigDict) else x for x in arguments]
            path = folder / f"{fingerprint(plain)}.json"
            if not path.exists():
                origin = results.origin()
                values = {key: np.round(x, 4).tolist() for key, x in measure(*arguments).items()}
                with atomic_file(path) as file:
                    file.write(json.dumps({"origin": origin, "values": values}).encode())
            record = json.loads(path.read_bytes())
            results.report.origins.append(record["origin"])
            return record["values"]

        return read_or_measure

    return decorate


class Sweep:
    """A script's runs, as the cells of a sweep. All scripts share them.

    The script takes `--dry-run`, `--shard`, `--rerun-stale` and overrides, as `lengthxfer.sweep`
    does. An override beats the script's own value, unless that names a row or a column.
    """

    def __init__(
        self,
        rows: Iterable[Row],
        pretrainings: Collection[ConfigDict] = (),
        fixed: Iterable[str] = (),
    ) -> None:
        """Trains this shard's cells, and ends the script unless all cells have then finished.

        Args:
            pretrainings: Each is trained before a cell that reads its weights or its tokeniser.
            fixed: Keys whose override the script can't follow.
        """
        parser = script.parser()
        parser.epilog = "--config.KEY=VALUE applies to every cell."
        parser.add_argument("--dry-run", action="store_true", help="only list the cells")
        parser.add_argument("--shard", default="0/1", metavar="I/N", help="run every Nth cell")
        parser.add_argument("--rerun-stale", action="store_true", help="train stale cells again")
        options, overrides = parser.parse_known_args()
        refused = _IN_TITLES.union(fixed)
        self._cells = {_key(row): _cell(_overridden(row, overrides, refused)) for row in rows}

        cells = list({cell.name: cell for cell in self._cells.values()}.values())
        shard, dry = plan.shard(options.shard), options.dry_run
        for cell in cells[shard]:
            if not dry and (options.rerun_stale or not cell.is_finished()):
                sources = [cell.config.model.get(key) for key in ("pretrained", "tokenizer")]
                for config in pretrainings:
                    if str(workdir(config)) in sources:
                        run(config)
        failures = runner.run_cells(cells, RUNS, shard, dry=dry, rerun_stale=options.rerun_stale)
        if failures:
            sys.exit("\n".join(f"failed: {each}" for each in failures))
        if left := sum(not cell.is_finished() for cell in cells):
            print(f"{left} of {len(cells)} cells are left to run", file=sys.stderr)
        if left or dry:
            sys.exit()
        if stale := sum(bool(cell.why_stale()) for cell in cells):
            print(f"warning: {stale} cells are stale; --rerun-stale trains them", file=sys.stderr)

    def __getitem__(self, row: Row) -> dict[str, Any]:
        record = self._cells[_key(row)].read()
        results.report.origins.append(record.get("origin", {}))
        return record

    def folds(self, row: Row) -> Folds:
        return self[row]["folds"]


class _CellWithOrigin(Cell):
    def write(self, scores: Mapping[str, Any]) -> None:
        super().write({**scores, "origin": results.origin()})


def _cell(config: ConfigDict) -> Cell:
    return _CellWithOrigin(config, RUNS / "cells")


def _overridden(row: Row, arguments: Sequence[str], fixed: set[str]) -> ConfigDict:
    overrides = flags.parse_overrides(arguments, flags.load_config(row[plan.BASE]).task)
    if refused := fixed.intersection(overrides):
        raise UserError(f"this script fixes {min(refused)}; python -m lengthxfer.sweep varies it")
    if "model.pretrained" not in row:
        overrides = {key: x for key, x in overrides.items() if key not in _FOR_PRETRAINED}
    return make_config({**row, **overrides})


def _key(row: Row) -> str:
    return str(sorted(row.items()))
