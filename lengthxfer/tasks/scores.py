"""The parts of results.json that the classification tasks share."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.evaluation import metrics
from lengthxfer.objectives.stages import ANSWER
from lengthxfer.training.loop import SCORE, Trained

PREDICTIONS = "predictions.json"


def predictions_record(heads: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: probabilities.tolist() for name, probabilities in heads.items()}


def score_fold(
    heads: Mapping[str, np.ndarray], labels: np.ndarray, trained: Trained, *, ratings: bool
) -> dict[str, Any]:
    answers, stages = heads[ANSWER], trained.progress.finished_stages
    return metrics.score(answers, labels, ratings=ratings) | {
        "true_shares": metrics.class_shares(labels, answers.shape[1]),
        "predicted_shares": metrics.class_shares(answers.argmax(axis=1), answers.shape[1]),
        SCORE: stages[-1][SCORE],
        "stages": stages,
        "steps": trained.progress.step,
    }


def combine_folds(
    folds: Sequence[Mapping[str, Any]], labels: np.ndarray, *, ratings: bool
) -> dict[str, Any]:
    constant = metrics.best_constant(labels, len(folds[0]["true_shares"]), ratings=ratings)
    by_fold = {name: [fold[name] for fold in folds] for name in [*constant, SCORE]}
    return {name: statistics.fmean(values) for name, values in by_fold.items()} | {
        "spread": {name: statistics.stdev(by_fold[name]) for name in by_fold if len(folds) > 1},
        "constant": constant,
        "folds": folds,
        "steps": sum(fold["steps"] for fold in folds),
    }
