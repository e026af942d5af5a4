"""A sweep's plot: its score against the swept keys and, for pretraining, its loss curves."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from etils import epath
from matplotlib.figure import Figure

from lengthxfer.storage import atomic_file
from lengthxfer.sweeps.cells import Cell
from lengthxfer.sweeps.tables import METRICS, Row, differing_values
from lengthxfer.training.logs import read_metrics

_POINTS_IN_A_CURVE = 100


@matplotlib.rc_context({"text.parse_math": False})  # Config values stay text.
def write(rows: Sequence[Row], cells: Sequence[Cell], runs: epath.Path, path: epath.Path) -> None:
    figure = draw(rows, cells, runs)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=100)


def draw(rows: Sequence[Row], cells: Sequence[Cell], runs: epath.Path) -> Figure:
    """Draws what has finished. The curves need the workdirs in `runs`."""
    curves = {}
    for cell, settings in zip(cells, differing_values(cells), strict=True):
        is_shown = cell.config.task == "pretrain" and cell.is_finished()
        if is_shown and (lines := read_metrics(cell.record.workdir_in(runs))):
            curves[_title(settings)] = _curve(lines, cell.read()["tokens"])
    figure = Figure(figsize=(15 if curves else 7, 4.5), layout="constrained")
    first, *others = figure.subplots(1, 3 if curves else 1, squeeze=False)[0]
    _draw_scores(first, rows)
    for column, (axes, unit) in enumerate(
        zip(others, ("Tokens", "Seconds of steps"), strict=False)
    ):
        lines = [axes.plot(x[column], x[2])[0] for x in curves.values()]
        axes.set(xlabel=unit, ylabel="Training loss")
        if len(curves) > 1:
            axes.legend(lines, list(curves), fontsize=8)
    return figure


def _draw_scores(axes: Any, rows: Sequence[Row]) -> None:
    """The key with the most values runs along the axis, and the others give a series each."""
    metric = next((name for name in METRICS if any(name in row.scores for row in rows)), "")
    values = {
        key: list(dict.fromkeys(row.settings[key] for row in rows)) for key in rows[0].settings
    }
    key = max(values, key=lambda key: len(values[key]), default="")
    ticks, series = values.get(key, [""]), defaultdict(list)
    for row in (row for row in rows if metric in row.scores):
        others, score = {k: x for k, x in row.settings.items() if k != key}, row.scores[metric]
        place = ticks.index(row.settings.get(key, ""))
        series[_title(others)].append((place, score.mean, score.spread or 0))
    bars = []
    for index, points in enumerate(series.values()):
        places, means, spreads = np.transpose(sorted(points))
        shift = 0.3 * (index - (len(series) - 1) / 2) / len(series)  # So that no bar hides another.
        bars.append(axes.errorbar(places + shift, means, spreads, marker="o", capsize=3))
    axes.set_xticks(range(len(ticks)), ticks, rotation=30 * (len("".join(ticks)) > 40))
    axes.set(xlabel=key, ylabel=f"{METRICS.get(metric, 'Score')}, ± the deviation over runs")
    if len(series) > 1:
        axes.legend(bars, list(series), fontsize=8)


def _curve(lines: Sequence[dict[str, Any]], tokens: int) -> np.ndarray:
    """Returns [3, points]: tokens and seconds so far, and the mean loss since the last point."""
    each = tokens / len(lines)
    seconds = np.cumsum([each / line["tokens_per_second"] for line in lines])
    losses = np.array([line["loss"] for line in lines])
    parts = np.array_split(np.arange(len(lines)), min(len(lines), _POINTS_IN_A_CURVE))
    return np.transpose([[each * (x[-1] + 1), seconds[x[-1]], losses[x].mean()] for x in parts])


def _title(settings: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())
