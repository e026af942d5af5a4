"""The `*_best` configs and calibrated LeTraNets on a task: means over five folds, on test."""

import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.common.configs import changed, make_config
from experiments.common.training import cached, run, workdir
from experiments.transfer_paper.paper import Task
from lengthxfer.data.splits import TaskData
from lengthxfer.evaluation import metrics
from lengthxfer.fitting.fit import Folder, build_method, fit
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.baselines.linear import Linear, logistic_regression
from lengthxfer.methods.method import Method
from lengthxfer.tasks import transfer
from lengthxfer.text.segments import Text
from lengthxfer.training.compilation_cache import keep_compiled_programs

METRICS = ("accuracy", "rmse")


def best_run(task: Task) -> ConfigDict:
    """Returns the set's `*_best` config on a task."""
    return make_config(task.shipped("_best"))


def letranets_config(task: Task) -> ConfigDict:
    """Returns LeTraNets, calibrated on unlabelled texts."""
    return make_config(task.base_row() | {"model.calibration": "unlabeled"})


@cached("best")
def best_scores(config: ConfigDict) -> dict[str, float]:
    """Scores a run, and then the same trained folds when calibrated on pseudo-texts."""
    keep_compiled_programs()
    results, data = run(config), transfer.load_data(config)
    pseudo = changed(config, {"model.calibration": "pseudo"})
    method = build_method(pseudo, data.splits)
    return _means(results) | _score_folds("pseudo", pseudo, data, method, workdir(config))


@cached("calibrated_letranets")
def letranets_scores(config: ConfigDict) -> dict[str, float]:
    results = run(config)
    return _means(results) | {"auc": results["auc"]}


@cached("best_baselines")
def baseline_scores(config: ConfigDict) -> dict[str, float]:
    """Scores logistic regression on the mean of the frozen sentence features."""
    keep_compiled_programs()
    data, uncalibrated = transfer.load_data(config), changed(config, {"model.calibration": "none"})
    splits = data.splits
    backbone = BertBackbone(config, splits.segmenter)

    def mean_features(texts: Sequence[Text]) -> np.ndarray:
        documents, rows = backbone.encode(splits.segmented(texts))
        return np.array([rows[np.hstack(document)].mean(axis=0) for document in documents])

    regression = make_pipeline(StandardScaler(), logistic_regression(0.002))
    linear = Linear(splits, regression, mean_features)
    with tempfile.TemporaryDirectory() as folder:
        return _score_folds("linear", uncalibrated, data, linear, folder)


def _means(results: dict[str, Any]) -> dict[str, float]:
    means = {}
    for metric in [name for name in METRICS if name in results]:
        means[f"calibrated {metric}"] = results[metric]
        means[f"spread {metric}"] = results["spread"][metric]
        means[f"constant {metric}"] = results["constant"][metric]
        before = [fold["uncalibrated"][metric] for fold in results["folds"]]
        means[f"uncalibrated {metric}"] = statistics.mean(before)
    return means


def _score_folds(
    system: str, config: ConfigDict, data: TaskData, method: Method, folder: Folder
) -> dict[str, float]:
    """Fits each fold in `folder`, which only restores a finished one. Returns the mean scores."""
    splits, folds = data.splits, []
    for fold in range(config.train.folds):
        model = fit(config, splits, f"{folder}/fold_{fold}", fold, method)
        probabilities = model.probabilities(splits.segmented(data.scored.texts))
        folds.append(metrics.score(probabilities, data.scored.labels, ratings=splits.ratings))
    found = [name for name in METRICS if name in folds[0]]
    return {f"{system} {name}": statistics.mean(fold[name] for fold in folds) for name in found}
