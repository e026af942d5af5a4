"""Summarising folds' scores, and printing them as Markdown tables."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats

from experiments.common import results
from lengthxfer.evaluation.metrics import paired_p_value, text_losses

Folds = Sequence[Mapping[str, Any]]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a table, and adds it to the results file. The docs may show it too."""
    results.report.tables.append(_markdown(header, rows))
    print(results.report.tables[-1], end="\n\n")


def keep_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a table that no page shows, and adds it to the results file's further numbers."""
    results.report.further.append(f"{title}:\n\n{_markdown(header, rows)}")
    print(results.report.further[-1], end="\n\n")


def _markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Formats a table, with floats to three places."""
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def both_directions(scores: Iterable[float]) -> str:
    """Formats the scores from long to short and from short to long as one cell."""
    return " / ".join(f"{score:.3f}" for score in scores)


def mean(folds: Folds, metric: str = "accuracy") -> float:
    return statistics.fmean(fold[metric] for fold in folds)


def mean_and_spread(folds: Folds, metric: str = "accuracy") -> str:
    """Formats a metric's mean and standard deviation. Accuracy is in per cent."""
    scale, places = (100, 1) if metric == "accuracy" else (1, 2)
    values = [scale * fold[metric] for fold in folds]
    spread = f"±{statistics.stdev(values):.{places}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{places}f}{spread}"


def accuracy_by_text(folds: Folds) -> np.ndarray:
    """Returns, for each scored text, the share of the folds that got it right."""
    return 1 - text_losses([fold["errors"] for fold in folds], "accuracy")


def lead(these: Iterable[Folds], those: Iterable[Folds]) -> str:
    """Formats one system's lead over another, on some tasks that share no text."""
    ours, others = (np.hstack([accuracy_by_text(x) for x in each]) for each in (these, those))
    return paired_lead(ours, others)


def paired_lead(ours: np.ndarray, others: np.ndarray) -> str:
    """Formats the difference of two accuracies by text, in points, with the paired test."""
    return _tested(np.mean(ours - others), paired_p_value(ours, others))


def lead_over_seeds(these: Folds, those: Folds) -> str:
    """Formats the difference of two mean accuracies, in points, with Welch's test over the runs."""
    ours, others = ([run["accuracy"] for run in runs] for runs in (these, those))
    test = scipy.stats.ttest_ind(ours, others, equal_var=False)
    return _tested(mean(these) - mean(those), test.pvalue)


def _tested(difference: float, p_value: float) -> str:
    test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
    return f"{100 * difference:+.1f}, {test}"
