"""The best recipe in every cell of the paper's Table 3: means over five folds, scored on test.

python experiments/best.py
"""

import statistics

import numpy as np
from cells import POLARITY_TASKS, Table, print_table, run
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.config import NUM_FOLDS
from lengthxfer.data.splits import load_transfer_data, stratified_folds
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from lengthxfer.flags import load_config
from lengthxfer.tasks.readers import BertReader
from lengthxfer.training.devices import Devices

TASKS = [(*task, "polarity") for task in POLARITY_TASKS]
TASKS += [(*task, "fine") for task in POLARITY_TASKS if task[0] != "mov_en"]
METRICS = ("accuracy", "rmse")


def recipe(name: str, direction: str, labels: str) -> dict[str, float]:
    results, _ = run(f"{name}_best", {"data.direction": direction, "data.labels": labels})
    cell = {}
    for metric in filter(results.__contains__, METRICS):
        cell[f"best {metric}"] = results[metric]
        cell[f"spread {metric}"] = results["spread"][metric]
        cell[f"constant {metric}"] = results["constant"][metric]
        before = [fold["uncalibrated"][metric] for fold in results["folds"]]
        cell[f"uncalibrated {metric}"] = statistics.mean(before)
    return cell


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
        for metric in filter(folds[0].__contains__, METRICS):
            cell[f"{system} {metric}"] = statistics.mean(fold[metric] for fold in folds)
    return cell


def main() -> None:
    ours, others, cells = Table("best"), Table("best_baselines"), {}
    for task in TASKS:
        published = {f"paper {k}": x for k, x in published_scores("letranets", *task).items()}
        cells[task] = ours.cell(recipe, *task) | others.cell(baselines, *task) | published
    for labels, metric in ("polarity", "accuracy"), ("fine", "accuracy"), ("fine", "rmse"):
        tasks, rows = [task for task in TASKS if task[2] == labels], []
        for system in "constant", "tfidf", "linear", "uncalibrated", "best", "spread", "paper":
            values = [cells[task][f"{system} {metric}"] for task in tasks]
            pairs = [f"{a:.3f} / {b:.3f}" for a, b in zip(values[::2], values[1::2], strict=True)]
            rows.append([system, *pairs, statistics.mean(values)])
        print_table([f"{labels} {metric}", *(task[0].upper() for task in tasks[::2]), "Mean"], rows)


if __name__ == "__main__":
    main()
