"""A script's sweep: it trains the cells that `results/cells/` lacks, then serves them.

Such a script takes `--dry-run`, `--shard I/N` and `--config.KEY=VALUE`, as
`python -m lengthxfer.sweep` does. An override here beats the script's own value, unless that
names a row or a column.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from cells import RESULTS
from etils import epath
from ml_collections import ConfigDict

from lengthxfer import console, flags
from lengthxfer.errors import UserError
from lengthxfer.evaluation.significance import paired_p_value, text_losses
from lengthxfer.sweeps import plan, runner
from lengthxfer.sweeps.cells import Cell

Row = Mapping[str, Any]  # Overrides, beside the name of the "config" that they change.
Folds = Sequence[Mapping[str, Any]]
_IN_TITLES = {
    *("data.name", "data.target", "data.direction", "data.labels", "data.max_length"),
    *("model.name", "model.pretrained", "model.train_embeddings"),
}
_FOR_PRETRAINED = ("model.pretrained_layers", "model.tuned_layers", "train.tuning_rate")


class Sweep:
    def __init__(
        self,
        rows: Iterable[Row],
        prepare: Callable[[ConfigDict], None] = lambda _: None,
        fixed: Iterable[str] = (),
    ) -> None:
        """Ends the script unless every cell is finished by the time this shard is.

        `prepare` is first called with each config that this shard has to train. The script
        can't follow an override of the `fixed` keys.
        """
        self._prepare, self._fixed = prepare, _IN_TITLES.union(fixed)
        parser = argparse.ArgumentParser(
            description=sys.modules["__main__"].__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            epilog="--config.KEY=VALUE applies to every cell.",
            allow_abbrev=False,
        )
        parser.add_argument("--dry-run", action="store_true", help="only list the cells")
        parser.add_argument("--shard", default="0/1", metavar="I/N", help="run every Nth cell")
        self._options, self._overrides = parser.parse_known_args()
        if status := console.exit_status(lambda: self._finish(rows), resumes=True):
            sys.exit(status)

    def __getitem__(self, row: Row) -> dict[str, Any]:
        return self._cell(row).read()

    def folds(self, row: Row) -> Folds:
        return self[row]["folds"]

    def _cell(self, row: Row) -> Cell:
        task = flags.load_config(row[plan.BASE]).task
        overrides = flags.parse_overrides(self._overrides, task)
        if refused := self._fixed.intersection(overrides):
            raise UserError(
                f"this script fixes {min(refused)}; python -m lengthxfer.sweep varies it"
            )
        if "model.pretrained" not in row:
            overrides = {key: x for key, x in overrides.items() if key not in _FOR_PRETRAINED}
        (config,) = plan.configs(None, [{**row, **overrides}])
        return Cell(config, epath.Path(RESULTS / "cells"))

    def _finish(self, rows: Iterable[Row]) -> None:
        cells = list({cell.name: cell for cell in map(self._cell, rows)}.values())
        share, dry = plan.shard(self._options.shard), self._options.dry_run
        for cell in cells[share]:
            if not (dry or cell.is_finished()):
                self._prepare(cell.config)
        if dry or not all(cell.is_finished() for cell in cells):
            failures = runner.run_cells(cells, epath.Path("runs"), share, dry=dry)
            if failures:
                sys.exit("\n".join(f"failed: {each}" for each in failures))
        if left := sum(not cell.is_finished() for cell in cells):
            print(f"{left} of {len(cells)} cells are left to run", file=sys.stderr)
        if left or dry:
            sys.exit()


def mean(folds: Folds, metric: str = "accuracy") -> float:
    return statistics.fmean(fold[metric] for fold in folds)


def mean_and_spread(folds: Folds, metric: str = "accuracy") -> str:
    """Accuracy in per cent."""
    scale, places = (100, 1) if metric == "accuracy" else (1, 2)
    values = [scale * fold[metric] for fold in folds]
    spread = f"±{statistics.stdev(values):.{places}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{places}f}{spread}"


def right_answers(folds: Folds) -> np.ndarray:
    """For each scored text, the share of the folds that got it right."""
    return 1 - text_losses([fold["errors"] for fold in folds], "accuracy")


def lead(these: Iterable[Folds], those: Iterable[Folds]) -> str:
    """Over some tasks that share no text."""
    return paired_lead(*(np.hstack([right_answers(x) for x in each]) for each in (these, those)))


def paired_lead(right: np.ndarray, others: np.ndarray) -> str:
    """In points of accuracy, with the paired test."""
    p_value = paired_p_value(right, others)
    test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
    return f"{100 * np.mean(right - others):+.1f}, {test}"


def percent(share: float) -> str:
    return f"{100 * share:.1f}"
