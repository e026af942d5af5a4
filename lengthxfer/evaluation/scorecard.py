"""The scores that `lengthxfer evaluate` reports, from predictions that come a batch at a time.

Shapes: N texts, C classes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import confusion_matrix

from lengthxfer.data.classes import rating_values
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.predictions import confidences, predicted_labels, same_labels
from lengthxfer.text.words import count_words, normalise

_OVERALL = ("accuracy", "macro_f1", "micro_f1", "rmse", "auc")
_BAND_STARTS = (0, 1, *(10 * 2**power + 1 for power in range(10)))  # 0, 1-10, 11-20, 21-40, ...
_MAX_CLASSES_FOR_AUC = 100  # It needs every probability in memory.
_RESAMPLES, _MAX_RESAMPLED_VALUES = 200, 20_000
_CONFIDENCE_BINS = 10
_THRESHOLDS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class _Rows(NamedTuple):
    """What is kept of each text. Labels are class numbers [N], or booleans [N, C]."""

    true: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    loss: np.ndarray
    expected_rating: np.ndarray
    words: np.ndarray
    probabilities: np.ndarray  # [N, C], or [N, 0] if there are too many classes.

    @property
    def is_right(self) -> np.ndarray:
        return same_labels(self.true, self.predicted)


class Scorecard:
    """Collects predictions with their true labels. `ratings` are the values of ordinal classes."""

    def __init__(
        self, classes: Sequence[str], *, multi_label: bool, ratings: Sequence[float] | None
    ) -> None:
        self._classes, self._multi_label, self._ratings = list(classes), multi_label, ratings
        self._values_C = None if multi_label else rating_values(classes, ordinal=bool(ratings))
        self._batches: list[_Rows] = []

    def add(
        self, true: np.ndarray, probabilities_NxC: np.ndarray, texts: Sequence[str]
    ) -> np.ndarray:
        """Returns whether each prediction was right. `true` is as in `LabelledTexts.labels`."""
        kept = len(self._classes) if len(self._classes) <= _MAX_CLASSES_FOR_AUC else 0
        rows = _Rows(
            true,
            predicted_labels(probabilities_NxC, multi_label=self._multi_label),
            confidences(probabilities_NxC, multi_label=self._multi_label),
            metrics.log_losses(probabilities_NxC, true),
            probabilities_NxC @ (self._ratings or np.zeros(len(self._classes))),
            np.array([count_words(normalise(text)) for text in texts]),
            probabilities_NxC[:, :kept].copy(),
        )
        self._batches.append(rows)
        return rows.is_right

    def scores(self) -> dict[str, Any]:
        """Computes what `evaluate --json` prints. A score that would divide by 0 is 0."""
        rows = _Rows(*map(np.concatenate, zip(*self._batches, strict=True)))
        overall, texts = self._overall(rows), len(rows.true)
        precision_C, recall_C, f1_C, texts_C = metrics.class_scores(
            rows.true, rows.predicted, len(self._classes)
        )
        values = None if self._multi_label else rating_values(self._classes)
        order = np.arange(len(self._classes)) if values is None else np.argsort(values)
        scores = overall | {
            "constant_accuracy": np.unique(rows.true, axis=0, return_counts=True)[1].max() / texts,
            "texts": texts,
            "intervals": self._intervals(rows, overall),
            "per_class": {
                self._classes[i]: {
                    "precision": precision_C[i],
                    "recall": recall_C[i],
                    "f1": f1_C[i],
                    "texts": int(texts_C[i]),
                }
                for i in order
            },
            "classes": [self._classes[i] for i in order],
        }
        if not self._multi_label:
            confusion_CxC = confusion_matrix(rows.true, rows.predicted, labels=order)
            scores["confusion_matrix"] = confusion_CxC.tolist()
        return scores | _breakdowns(rows)

    def _overall(self, rows: _Rows) -> dict[str, Any]:
        scores = metrics.scores(
            _OVERALL,
            rows.true,
            rows.predicted,
            len(self._classes),
            ratings_C=self._values_C,
            expected_N=rows.expected_rating if self._ratings else None,
            evidence_NxC=rows.probabilities if rows.probabilities.size else None,
        )
        return scores | {"log_loss": float(rows.loss.mean())}

    def _intervals(self, rows: _Rows, overall: dict[str, float]) -> dict[str, list[float]]:
        """Returns 95% intervals: Wilson's for the accuracy, and the bootstrap's for the others.

        Of many texts it draws fewer, and narrows the interval by the square root of their share.
        """
        random, texts = np.random.default_rng(0), len(rows.true)
        size = min(texts, max(2000, _MAX_RESAMPLED_VALUES // len(self._classes)))
        drawn = (random.integers(texts, size=size) for _ in range(_RESAMPLES))
        resampled = [self._overall(_Rows(*(x[indices] for x in rows))) for indices in drawn]
        intervals = {}
        for name, value in overall.items():
            ends = np.quantile([each.get(name, value) for each in resampled], [0.025, 0.975])
            intervals[name] = (value + (ends - value) * math.sqrt(size / texts)).tolist()
        return intervals | {"accuracy": metrics.wilson_interval(int(rows.is_right.sum()), texts)}


def _breakdowns(rows: _Rows) -> dict[str, list[dict[str, Any]]]:
    """Returns the accuracy by length, by confidence, and above each of some confidences."""
    is_right_N = rows.is_right

    def part(is_in_N: np.ndarray) -> dict[str, Any]:
        return {"texts": int(is_in_N.sum()), "accuracy": float(is_right_N[is_in_N].mean())}

    band_N = np.searchsorted(_BAND_STARTS, rows.words, side="right") - 1
    ends = [*(start - 1 for start in _BAND_STARTS[1:]), None]
    bin_N = np.minimum(rows.confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    above = {threshold: rows.confidence >= threshold for threshold in _THRESHOLDS}
    return {
        "by_length": [
            {"from_words": _BAND_STARTS[i], "to_words": ends[i]} | part(band_N == i)
            for i in np.unique(band_N)
        ],
        "reliability": [
            {"confidence": float(rows.confidence[bin_N == i].mean())} | part(bin_N == i)
            for i in np.unique(bin_N)
        ],
        "coverage": [
            {"min_confidence": threshold, "coverage": float(is_in_N.mean())} | part(is_in_N)
            for threshold, is_in_N in above.items()
            if is_in_N.any() and not (threshold and is_in_N.all())
        ],
    }
