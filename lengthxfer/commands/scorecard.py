"""Scores of a stream of predictions, kept as counts so that memory stays flat, and their plot."""

import bisect
import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

_BAND_STARTS = (0, 1, *(10 * 2**power + 1 for power in range(10)))  # 0, 1-10, 11-20, 21-40, ...
PLOT_FORMATS = ("png", "svg", "pdf")


class Scorecard:
    """Counts predictions by true and predicted class, and by the length of the text."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = list(classes)
        self._confusion = np.zeros((len(classes), len(classes)), int)  # [true, predicted]
        self._by_length = np.zeros((len(_BAND_STARTS), 2), int)  # [length, is right]

    def add(self, true: int, predicted: int, words: int) -> None:
        self._confusion[true, predicted] += 1
        self._by_length[bisect.bisect(_BAND_STARTS, words) - 1, int(true == predicted)] += 1

    def scores(self) -> dict[str, Any]:
        """Computes what `evaluate --json` prints. A score that would divide by 0 is 0."""
        ratings = rating_values(self._classes)
        order = np.arange(len(self._classes)) if ratings is None else np.argsort(ratings)
        names, confusion = [self._classes[i] for i in order], self._confusion[np.ix_(order, order)]
        right, true, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        texts, f1 = int(true.sum()), 2 * right / np.maximum(true + predicted, 1)
        scores: dict[str, Any] = {
            "accuracy": float(right.sum() / texts),
            "constant_accuracy": float(true.max() / texts),
            "macro_f1": float(f1[true + predicted > 0].mean()),
        }
        if ratings is not None:
            squares = np.subtract.outer(ratings, ratings) ** 2
            scores["rmse"] = math.sqrt((self._confusion * squares).sum() / texts)
        ends = [*(start - 1 for start in _BAND_STARTS[1:]), None]
        return scores | {
            "texts": texts,
            "per_class": {
                name: {
                    "precision": float(right[i] / max(predicted[i], 1)),
                    "recall": float(right[i] / max(true[i], 1)),
                    "f1": float(f1[i]),
                    "texts": int(true[i]),
                }
                for i, name in enumerate(names)
            },
            "classes": names,
            "confusion_matrix": confusion.tolist(),
            "by_length": [
                {
                    "from_words": start,
                    "to_words": end,
                    "texts": bad + good,
                    "accuracy": good / (bad + good),
                }
                for start, end, (bad, good) in zip(
                    _BAND_STARTS, ends, self._by_length.tolist(), strict=True
                )
                if bad + good
            ],
        }


def rating_values(classes: Sequence[str]) -> np.ndarray | None:
    """Returns the classes as numbers if they are ratings: three or more, and all numeric."""
    with contextlib.suppress(ValueError):
        values = np.array([float(name.replace(",", ".")) for name in classes])
        if len(values) > 2 and np.isfinite(values).all():
            return values
    return None


def band_name(band: dict[str, Any]) -> str:
    start, end = band["from_words"], band["to_words"]
    return f"{start}+" if end is None else f"{start}-{end}" if end else "blank"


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
