"""What the plots share. They are drawn without a display, into `docs/figures/`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.common.script import has_overrides

FOLDER = Path(__file__).parents[2] / "docs/figures"
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"


def new_figure(columns: int = 1, rows: int = 1, **sharing: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(2.5 + 3.5 * min(columns, 3), 1 + 3 * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def save(figure: Figure, name: str) -> None:
    path = (Path("runs/figures") if has_overrides() else FOLDER) / f"{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100, metadata={"Software": None})
    print(f"Figure: {path}", file=sys.stderr)


def equal_bands(values: np.ndarray, count: int) -> list[np.ndarray]:
    """Splits the indices into bands of one size, from the lowest values to the highest."""
    return np.array_split(np.argsort(values, kind="stable"), count)


def plot_means(axes: Any, places: Any, groups: list[np.ndarray], **style: Any) -> None:
    """Plots each group's mean in per cent, with bars of one standard error."""
    means = [100 * group.mean() for group in groups]
    errors = [100 * group.std(ddof=1) / np.sqrt(len(group)) for group in groups]
    axes.errorbar(places, means, errors, marker="o", markersize=4, elinewidth=0.6, **style)
