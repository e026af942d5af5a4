"""What the plots share. They are drawn without a display."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.common import results
from experiments.common.tables import keep_table

FOLDER = Path("runs/figures")  # Writing the results file copies a figure to the docs.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"


def new_figure(columns: int = 1, rows: int = 1, **sharing: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(2.5 + 3.5 * min(columns, 3), 1 + 3 * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def save(figure: Figure, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Saves a figure, and adds it to the results file with a table of the numbers that it shows."""
    path = FOLDER / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100, metadata={"Software": None})
    print(f"Figure: {path}", file=sys.stderr)
    results.report.figures.append(path)
    keep_table(f"The numbers in `{path.name}`", header, rows)


def equal_bands(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Splits the indices into bands of one size, from the lowest values to the highest."""
    return np.array_split(np.argsort(values, kind="stable"), count)


def plot_means(axes: Any, places: Any, groups: list[np.ndarray], **style: Any) -> list[str]:
    """Plots and returns each group's mean in per cent, with its standard error."""
    means = [100 * group.mean() for group in groups]
    errors = [100 * group.std(ddof=1) / np.sqrt(len(group)) for group in groups]
    axes.errorbar(places, means, errors, marker="o", markersize=4, elinewidth=0.6, **style)
    return [f"{mean:.3f}±{error:.3f}" for mean, error in zip(means, errors, strict=True)]
