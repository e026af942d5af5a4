"""Figures, drawn without a display and without touching pyplot's global state."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from lengthxfer.commands.scorecard import band_name

FORMATS = ("png", "svg", "pdf")


def plot_accuracy_by_length(scores: Mapping[str, Any], file: IO[bytes], format: str) -> None:
    from matplotlib.figure import Figure

    bands = scores["by_length"]
    accuracy, texts = (np.array([band[key] for band in bands]) for key in ("accuracy", "texts"))
    # Wilson's interval, which stays honest for a band of two texts.
    z2 = 1.96**2 / texts
    centre = (accuracy + z2 / 2) / (1 + z2)
    half = np.sqrt(z2 * accuracy * (1 - accuracy) + z2**2 / 4) / (1 + z2)
    names = [f"{band_name(band)}\n{band['texts']:,}" for band in bands]

    figure = Figure(figsize=(max(6, 0.8 * len(bands)), 4), layout="constrained")
    axes = figure.subplots()
    axes.vlines(names, centre - half, centre + half, alpha=0.4, linewidth=3, label="95% interval")
    axes.plot(names, accuracy, "o-", clip_on=False, label="accuracy")
    axes.axhline(
        scores["constant_accuracy"], color="grey", linestyle=":", label="best constant, overall"
    )
    axes.set(ylim=(0, 1), xlim=(-0.5, len(bands) - 0.5), title="Accuracy by length")
    axes.set_xlabel("Words in a text, and number of texts")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file, format=format, dpi=150)
