"""Both presets in the cells of the paper's Table 3: means over five folds, scored on test.

python experiments/presets.py [best | fast]
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from cells import POLARITY_TASKS, Table, print_table, run
from etils import epath
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.config import NUM_FOLDS
from lengthxfer.data.splits import load_transfer_data, stratified_folds
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from lengthxfer.flags import load_config
from lengthxfer.tasks import calibrating
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import BertReader
from lengthxfer.training.devices import Devices, keep_compiled_programs
from lengthxfer.training.stages import PREDICTION

TASKS = [(*task, "polarity") for task in POLARITY_TASKS]
TASKS += [(*task, "fine") for task in POLARITY_TASKS if task[0] != "mov_en"]
METRICS = ("accuracy", "rmse")
SYSTEMS = ("constant", "tfidf", "linear", "uncalibrated", "pseudo", "calibrated", "spread", "paper")


def recipe(name: str, direction: str, labels: str) -> dict[str, float]:
    overrides = {"data.direction": direction, "data.labels": labels}
    results, folder = run(f"{name}_best", overrides)
    return _means(results) | _without_a_pool(f"{name}_best", overrides, folder)


def fast(name: str, direction: str, labels: str) -> dict[str, float]:
    """The settings of `--preset fast`, when it is given unlabelled texts."""
    task = {"data.direction": direction, "data.labels": labels}
    results, _ = run(name, task | {"model.calibration": "unlabeled"})
    return _means(results) | {"auc": results["auc"]}


def _means(results: dict[str, Any]) -> dict[str, float]:
    cell = {}
    for metric in filter(results.__contains__, METRICS):
        cell[f"calibrated {metric}"] = results[metric]
        cell[f"spread {metric}"] = results["spread"][metric]
        cell[f"constant {metric}"] = results["constant"][metric]
        before = [fold["uncalibrated"][metric] for fold in results["folds"]]
        cell[f"uncalibrated {metric}"] = statistics.mean(before)
    return cell


def _without_a_pool(config_name: str, overrides: dict[str, Any], folder: Path) -> dict[str, float]:
    """The same trained folds, calibrated on pseudo-texts."""
    config = load_config(config_name)
    config.update_from_flattened_dict(overrides | {"model.calibration": "pseudo"})
    data, reader = load_transfer_data(**config.data), BertReader(config, raw=False)
    source, scored = reader.read(data.source.texts, data.scored.texts)
    devices, ratings = Devices(tuple(jax.devices())), config.data.labels == "fine"
    folds = Folds(config, reader, source, data.source.labels, len(data.classes), devices)
    scores = []
    for fold in range(NUM_FOLDS):
        params = folds.train(fold, epath.Path(folder) / f"fold_{fold}").params  # Only restores it.
        fitted, _ = calibrating.calibrate(config, folds, fold, params, [], ratings=ratings)
        answers = fitted(folds.predict(params, scored)[PREDICTION])
        scores.append(metrics.score(answers, data.scored.labels, ratings=ratings))
    return _mean_over_folds("pseudo", scores)


def _mean_over_folds(system: str, folds: list[dict[str, float]]) -> dict[str, float]:
    found = filter(folds[0].__contains__, METRICS)
    return {f"{system} {x}": statistics.mean(fold[x] for fold in folds) for x in found}


def baselines(name: str, direction: str, labels: str) -> dict[str, float]:
    """TF-IDF, and logistic regression on the mean of the recipe's frozen sentence features."""
    data = load_transfer_data(name, "", direction, labels, "test")
    reader = BertReader(load_config(f"{name}_best"), raw=False)
    documents = reader.read(data.source.texts, data.scored.texts)
    rows = reader.batcher(Devices((None,))).vectors
    features = [np.array([rows[np.hstack(x)].mean(axis=0) for x in each]) for each in documents]
    texts = [np.array(each.texts, object) for each in (data.source, data.scored)]
    linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.002))
    systems, cell = {"tfidf": (tfidf_classifier(), texts), "linear": (linear, features)}, {}
    for system, (model, (source, scored)) in systems.items():
        folds = []
        for training, _ in stratified_folds(data.source.labels, NUM_FOLDS, seed=0):
            answers = model.fit(source[training], data.source.labels[training]).predict_proba(
                scored
            )
            folds.append(metrics.score(answers, data.scored.labels, ratings=labels == "fine"))
        cell |= _mean_over_folds(system, folds)
    return cell


def _print(cells: dict[tuple, dict[str, float]], labels: str, metric: str) -> None:
    tasks, rows = [task for task in cells if task[2] == labels], []
    for system in filter(lambda x: f"{x} {metric}" in cells[tasks[0]], SYSTEMS):
        values = [cells[task][f"{system} {metric}"] for task in tasks]
        pairs = [f"{a:.3f} / {b:.3f}" for a, b in zip(values[::2], values[1::2], strict=True)]
        rows.append([system, *pairs, statistics.mean(values)])
    print_table([f"{labels} {metric}", *(task[0].upper() for task in tasks[::2]), "Mean"], rows)


def main() -> None:
    keep_compiled_programs()
    if "best" in (presets := sys.argv[1:] or ["best", "fast"]):
        ours, others, cells = Table("best"), Table("best_baselines"), {}
        for task in TASKS:
            published = {f"paper {k}": x for k, x in published_scores("letranets", *task).items()}
            cells[task] = ours.cell(recipe, *task) | others.cell(baselines, *task) | published
        for labels, metric in ("polarity", "accuracy"), ("fine", "accuracy"), ("fine", "rmse"):
            _print(cells, labels, metric)
    if "fast" in presets:
        table = Table("fast")
        _print({task: table.cell(fast, *task) for task in TASKS[:6]}, "polarity", "accuracy")


if __name__ == "__main__":
    main()
