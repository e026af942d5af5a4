"""The parts of results.json that the transfer and classify tasks share."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.splits import TaskData
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.predictions import PREDICTION
from lengthxfer.inference.classifier import Classifier
from lengthxfer.storage import fingerprint
from lengthxfer.text.segments import Text
from lengthxfer.training.progress import ACCURACY

PREDICTIONS = "predictions.json"


def score_fold(
    model: Classifier, texts: Sequence[Text], data: TaskData
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Predicts the scored `texts`. Returns the fold's results, and its probabilities by head."""
    labels, ratings, classes = data.scored.labels, bool(data.splits.ratings), len(model.classes)
    heads = model.predict(texts, all_heads=True).heads
    before_calibration = {}
    if model.calibration:
        uncalibrated = model.uncalibrated().probabilities(texts)
        before_calibration = {
            "calibration": dataclasses.asdict(model.calibration),
            "uncalibrated": metrics.score(uncalibrated, labels, ratings=ratings),
        }
    predicted = np.argmax(heads[PREDICTION], axis=1)
    results = metrics.score(heads[PREDICTION], labels, ratings=ratings) | {
        "true_shares": metrics.class_shares(labels, classes),
        "predicted_shares": metrics.class_shares(predicted, classes),
        "errors": metrics.encode_errors(predicted, labels, ratings=ratings),
        ACCURACY: model.history.stages[-1][ACCURACY],
        "stages": model.history.stages,
        "steps": model.history.steps,
        **before_calibration,
    }
    return results, {head: probabilities.tolist() for head, probabilities in heads.items()}


def combine_folds(folds: Sequence[Mapping[str, Any]], data: TaskData) -> dict[str, Any]:
    """Returns the means and spreads over folds, beside the best constant prediction."""
    scored, splits = data.scored, data.splits
    constant = metrics.best_constant(
        scored.labels, len(splits.classes), ratings=bool(splits.ratings)
    )
    by_fold = {name: [fold[name] for fold in folds] for name in [*constant, ACCURACY]}
    return {name: statistics.fmean(values) for name, values in by_fold.items()} | {
        "spread": {name: statistics.stdev(by_fold[name]) for name in by_fold if len(folds) > 1},
        "constant": constant,
        "scored_fingerprint": fingerprint([scored.texts, scored.labels.tolist()]),
        "folds": folds,
    }
