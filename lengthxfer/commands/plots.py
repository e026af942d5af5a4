"""Figures, drawn without a display and without touching pyplot's global state."""

from collections.abc import Mapping
from typing import IO, Any

from lengthxfer.commands.scorecard import band_name

FORMATS = ("png", "svg", "pdf")


def plot_accuracy_by_length(scores: Mapping[str, Any], file: IO[bytes], format: str) -> None:
    """Draws the accuracy in each band of lengths, with Wilson's 95% interval."""
    from matplotlib.figure import Figure
    from scipy.stats import binomtest

    bands = scores["by_length"]
    accuracy = [band["accuracy"] for band in bands]
    tests = (binomtest(round(band["accuracy"] * band["texts"]), band["texts"]) for band in bands)
    lows, highs = zip(*(test.proportion_ci(method="wilson") for test in tests), strict=True)
    names = [f"{band_name(band)}\n{band['texts']:,}" for band in bands]

    figure = Figure(figsize=(max(6, 0.8 * len(bands)), 4), layout="constrained")
    axes = figure.subplots()
    axes.vlines(names, lows, highs, alpha=0.4, linewidth=3, label="95% interval")
    axes.plot(names, accuracy, "o-", clip_on=False, label="accuracy")
    axes.axhline(
        scores["constant_accuracy"], color="grey", linestyle=":", label="best constant, overall"
    )
    axes.set(ylim=(0, 1), xlim=(-0.5, len(bands) - 0.5), title="Accuracy by length")
    axes.set_xlabel("Words in a text, and number of texts")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file, format=format, dpi=150)
