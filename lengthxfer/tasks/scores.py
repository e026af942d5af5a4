"""The parts of results.json that the classification tasks share."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.labelled import LabelledTexts
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.significance import encode_errors
from lengthxfer.storage import fingerprint
from lengthxfer.training.loop import SCORE, TIE_BREAKER, Trained
from lengthxfer.training.stages import ANSWER

PREDICTIONS = "predictions.json"


def predictions_record(heads: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: probabilities.tolist() for name, probabilities in heads.items()}


def validation_metrics(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, class_weights_C: np.ndarray | None
) -> dict[str, float]:
    """The papers stop on accuracy alone. Users' texts come with weights, and the loss breaks ties.

    On few, easy or lopsided texts, accuracy stands still while the model still learns.
    """
    if class_weights_C is None:
        return {SCORE: metrics.accuracy(probabilities_NxC, labels_N)}
    weights_N = class_weights_C[labels_N].astype(float)
    true_N = np.maximum(probabilities_NxC[np.arange(len(labels_N)), labels_N], 1e-12)
    right = np.average(probabilities_NxC.argmax(axis=1) == labels_N, weights=weights_N)
    return {
        SCORE: round(float(right), 9),
        TIE_BREAKER: float(np.average(-np.log(true_N), weights=weights_N)),
    }


def score_fold(
    heads: Mapping[str, np.ndarray], labels: np.ndarray, trained: Trained, *, ratings: bool
) -> dict[str, Any]:
    answers, stages = heads[ANSWER], trained.progress.finished_stages
    return metrics.score(answers, labels, ratings=ratings) | {
        "true_shares": metrics.class_shares(labels, answers.shape[1]),
        "predicted_shares": metrics.class_shares(answers.argmax(axis=1), answers.shape[1]),
        "errors": encode_errors(answers.argmax(axis=1), labels, ratings=ratings),
        SCORE: stages[-1][SCORE],
        "stages": stages,
        "steps": trained.progress.step,
    }


def combine_folds(
    folds: Sequence[Mapping[str, Any]], scored: LabelledTexts, *, ratings: bool
) -> dict[str, Any]:
    constant = metrics.best_constant(scored.labels, len(folds[0]["true_shares"]), ratings=ratings)
    by_fold = {name: [fold[name] for fold in folds] for name in [*constant, SCORE]}
    return {name: statistics.fmean(values) for name, values in by_fold.items()} | {
        "spread": {name: statistics.stdev(by_fold[name]) for name in by_fold if len(folds) > 1},
        "constant": constant,
        "scored_fingerprint": fingerprint([scored.texts, scored.labels.tolist()]),
        "folds": folds,
        "steps": sum(fold["steps"] for fold in folds),
    }
