"""The picture of `lengthxfer evaluate --plot`."""

from collections.abc import Mapping, Sequence
from typing import IO, Any

from lengthxfer.evaluation.metrics import wilson_interval
from lengthxfer.evaluation.scorecard import band_name

PLOT_FORMATS = ("png", "svg", "pdf")


def plot_scores(scores: Mapping[str, Any], file: IO[bytes], format: str) -> None:
    """Draws the accuracy by length, by confidence and by coverage, with 95% intervals."""
    from matplotlib.figure import Figure

    bands, bins, cuts = scores["by_length"], scores["reliability"], scores["coverage"]
    widths = max(5, 0.8 * len(bands)), 4, 4
    figure = Figure(figsize=(sum(widths), 4), layout="constrained")
    length, reliability, coverage = figure.subplots(1, 3, sharey=True, width_ratios=widths)

    _draw(length, [f"{band_name(band)}\n{band['texts']:,}" for band in bands], bands)
    length.axhline(
        scores["constant_accuracy"], color="grey", linestyle=":", label="best constant, overall"
    )
    length.set(ylim=(0, 1), xlim=(-0.5, len(bands) - 0.5), title="Accuracy by length")
    length.set(xlabel="Words in a text, and number of texts", ylabel="Accuracy")
    length.legend(loc="lower right", frameon=False)

    _draw(reliability, [each["confidence"] for each in bins], bins)
    reliability.axline((0, 0), (1, 1), color="grey", linewidth=0.8)
    reliability.set(xlim=(0, 1), title="Reliability", xlabel="Probability of the answer")

    _draw(coverage, [each["coverage"] for each in cuts], cuts)
    for index, each in enumerate(cuts[1:]):
        place = each["coverage"], each["accuracy"]
        style = {"textcoords": "offset points", "ha": "center", "fontsize": 8}
        coverage.annotate(
            f"{each['min_confidence']:g}", place, (0, -14 - 10 * (index % 2)), **style
        )
    coverage.set(xlim=(0, 1), title="Accuracy against coverage")
    coverage.set_xlabel("Share of texts answered, at each --min-confidence")
    figure.savefig(file, format=format, dpi=150)


def _draw(axes: Any, places: Sequence[Any], parts: Sequence[Mapping[str, Any]]) -> None:
    ends = [wilson_interval(round(x["accuracy"] * x["texts"]), x["texts"]) for x in parts]
    axes.vlines(places, *zip(*ends, strict=True), alpha=0.4, linewidth=3, label="95% interval")
    axes.plot(places, [x["accuracy"] for x in parts], "o-", clip_on=False, label="accuracy")
