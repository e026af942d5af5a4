"""A script's sweep: it trains the cells that are missing or stale, and then reads them.

Such a script takes `--dry-run`, `--shard I/N` and `--config.KEY=VALUE`, as
`python -m lengthxfer.sweep` does. An override here beats the script's own value, unless that
names a row or a column.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ml_collections import ConfigDict

from experiments.common import script, store
from experiments.common.configs import Row, make_config
from experiments.common.tables import Folds
from lengthxfer import flags
from lengthxfer.errors import UserError
from lengthxfer.sweeps import plan, runner

_IN_TITLES = {
    *("data.name", "data.target", "data.direction", "data.labels", "data.max_length"),
    *("model.name", "model.pretrained", "model.train_embeddings"),
}
_FOR_PRETRAINED = ("model.pretrained_layers", "model.tuned_layers", "train.tuning_rate")


class Sweep:
    def __init__(
        self,
        rows: Iterable[Row],
        earlier_runs: Callable[[ConfigDict], Sequence[ConfigDict]] = lambda config: (),
        fixed: Iterable[str] = (),
    ) -> None:
        """Trains this shard's cells, and ends the script unless all cells are then current.

        Args:
            earlier_runs: Gives the configs whose workdirs a cell reads. They are trained first,
                and the cell is stale when they are.
            fixed: Keys whose override the script can't follow.
        """
        self._earlier_runs, self._fixed = earlier_runs, _IN_TITLES.union(fixed)
        self._cells: dict[str, store.Result] = {}
        parser = script.parser()
        parser.epilog = "--config.KEY=VALUE applies to every cell."
        parser.add_argument("--dry-run", action="store_true", help="only list the cells")
        parser.add_argument("--shard", default="0/1", metavar="I/N", help="run every Nth cell")
        options, self._overrides = parser.parse_known_args()
        cells = {cell.name: cell for cell in map(self._cell, rows)}
        _finish(list(cells.values()), plan.shard(options.shard), dry=options.dry_run)

    def __getitem__(self, row: Row) -> dict[str, Any]:
        return self._cells[_key(row)].read()

    def folds(self, row: Row) -> Folds:
        return self[row]["folds"]

    def _cell(self, row: Row) -> store.Result:
        overrides = flags.parse_overrides(self._overrides, flags.load_config(row[plan.BASE]).task)
        if refused := self._fixed.intersection(overrides):
            raise UserError(
                f"this script fixes {min(refused)}; python -m lengthxfer.sweep varies it"
            )
        if "model.pretrained" not in row:
            overrides = {key: x for key, x in overrides.items() if key not in _FOR_PRETRAINED}
        config = make_config({**row, **overrides})
        cell = store.Result(config, store.RESULTS / "cells", self._earlier_runs(config))
        self._cells[_key(row)] = cell
        return cell


def _key(row: Row) -> str:
    return str(sorted(row.items()))


def _finish(cells: Sequence[store.Result], shard: slice, *, dry: bool) -> None:
    if not dry:
        usable = {cell.name for cell in cells if cell.is_usable()}
        if len(usable) == len(cells):
            return
        # The runner would train the stale cells that `--allow-stale` keeps.
        cells = [cell for cell in cells if cell.is_current() or cell.name not in usable]
    for cell in cells[shard]:
        if not (dry or cell.is_current()):
            store.set_aside_if_stale(cell.config)
            for config in cell.other_configs:
                store.run(config)
    if failures := runner.run_cells(cells, store.RUNS, shard, dry=dry, rerun_stale=True):
        sys.exit("\n".join(f"failed: {each}" for each in failures))
    if left := sum(not cell.is_current() for cell in cells):
        print(f"{left} of {len(cells)} cells are left to run", file=sys.stderr)
    if left or dry:
        sys.exit()
