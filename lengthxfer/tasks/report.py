"""A run's results as the short table that the command prints."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_METRICS = {"accuracy": "accuracy", "auc": "AUC", "rmse": "RMSE"}


def summarise(results: Mapping[str, Any]) -> str:
    data, model, folds = results["config"]["data"], results["config"]["model"], results["folds"]
    metrics = [name for name in _METRICS if name in results]

    def row(title: str, scores: Mapping[str, Any], spread: Mapping[str, float]) -> str:
        cells = [
            (f"{scores[name]:.3f}" if name in scores else "-")
            + (f" +/- {spread[name]:.3f}" if name in spread else "")
            for name in metrics
        ]
        return _line(title, cells)

    def shares(kind: str) -> str:
        mean = np.mean([fold[f"{kind}_shares"] for fold in folds], axis=0)
        return " / ".join(f"{share:.2f}" for share in mean)

    sets = " to ".join(dict.fromkeys([data["name"], data["target"] or data["name"]]))
    lines = [
        f"{sets}, {data['direction'].replace('_', ' ')}, {data['labels']} labels, scored on "
        f"{data['score_on']}, {len(folds)} fold{'s' * (len(folds) > 1)}",
        "",
        _line("", [_METRICS[name] for name in metrics]),
        row(model["name"], results, results["spread"]),
        row("best constant answer", results["constant"], {}),
        row("published (full model, test)", results["published"], {}),
        "",
        f"Class shares: predicted {shares('predicted')}, true {shares('true')}",
        f"Accuracy on held-out source texts: {results['validation_accuracy']:.3f}",
    ]
    if data["name"] == "demo":
        lines.append("The demo reviews are model-written: this shows the code at work, no more.")
    return "\n".join(lines)


def _line(title: str, cells: list[str]) -> str:
    return (f"{title:30}" + "".join(f"{cell:18}" for cell in cells)).rstrip()
