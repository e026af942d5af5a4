"""The first fold of each model on the six polarity tasks, scored on test.

python experiments/polarity.py
"""

import statistics

import numpy as np
from cells import POLARITY_TASKS, Table, print_table, run

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.config import NUM_FOLDS
from lengthxfer.data.splits import load_transfer_data, stratified_folds
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores

MODELS = {"cnn": "CNN", "bagged_cnn": "BaggedCNN", "letranets": "LeTraNets"}
SYSTEMS = {"constant": "Best constant answer", "tfidf": "TF-IDF"} | MODELS


def measure(system: str, name: str, direction: str) -> dict[str, float]:
    if system in MODELS:
        results, _ = run(
            name, {"model.name": system, "data.direction": direction, "train.folds": 1}
        )
        scores = {key: results[key] for key in ("accuracy", "auc", "wall_seconds")}
        return scores | {"called_positive": results["folds"][0]["predicted_shares"][1]}
    data = load_transfer_data(name, "", direction, "polarity", "test")
    if system == "constant":
        return metrics.best_constant(data.scored.labels, 2)
    training = data.source.take(stratified_folds(data.source.labels, NUM_FOLDS, seed=0)[0][0])
    classifier = tfidf_classifier().fit(training.texts, training.labels)
    probabilities = classifier.predict_proba(data.scored.texts)
    called_positive = float(np.mean(probabilities.argmax(axis=1)))
    return metrics.score(probabilities, data.scored.labels) | {"called_positive": called_positive}


def row(title: str, values: list[float]) -> list[object]:
    pairs = [f"{a:.3f} / {b:.3f}" for a, b in zip(values[::2], values[1::2], strict=True)]
    return [title, *pairs, statistics.mean(values)]


def main() -> None:
    table = Table("polarity")
    cells = {
        title: [table.cell(measure, system, *task) for task in POLARITY_TASKS]
        for system, title in reversed(SYSTEMS.items())
    }
    published = {
        f"{title}, published": [
            published_scores(model, *task, "polarity") for task in POLARITY_TASKS
        ]
        for model, title in MODELS.items()
    }
    rows = dict(reversed(cells.items())) | published
    for metric in "accuracy", "auc", "called_positive":
        print_table(
            [metric, "MOV_EN", "RES_EN", "MOV_KO", "Mean"],
            [
                row(title, [x[metric] for x in each])
                for title, each in rows.items()
                if metric in each[0]
            ],
        )


if __name__ == "__main__":
    main()
