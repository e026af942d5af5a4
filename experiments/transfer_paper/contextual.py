"""Table 3's rows for the shipped configs, beside logistic regression on the same frozen states.

python -m experiments.transfer_paper.contextual
"""

import functools
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.common import script
from experiments.common.configs import changed, make_config
from experiments.common.tables import (
    Folds,
    keep_table,
    lead,
    mean,
    mean_and_spread,
    percent,
    print_table,
)
from experiments.common.training import Sweep, cached
from experiments.transfer_paper.paper import DIRECTIONS, Task, tasks
from experiments.transfer_paper.table3 import formatted
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.fit import fit
from lengthxfer.methods.backbones import ContextualBackbone
from lengthxfer.methods.baselines.linear import Linear, logistic_regression
from lengthxfer.tasks import transfer
from lengthxfer.text.segments import Text
from lengthxfer.training.compilation_cache import keep_compiled_programs

MAIN_JOB, SEEDS = Task("mov_ko", "short_to_long"), (0, 1, 2)
TASKS = [task for direction in DIRECTIONS for task in tasks(direction)]
TFIDF = {"model.name": "tfidf"}
CELLS = {
    "LeTraNets": {},
    "LeTraNets, with unlabelled texts": {"model.calibration": "unlabeled"},
    "TF-IDF, uncalibrated": TFIDF | {"model.calibration": "none"},
    "TF-IDF": TFIDF,
}
REGRESSIONS = {
    "Logistic regression, uncalibrated": "none",
    "Logistic regression": "pseudo",
    "Logistic regression, with unlabelled texts": "unlabeled",
}
SYSTEMS = [
    *("Logistic regression, uncalibrated", "LeTraNets, uncalibrated"),
    *("Logistic regression", "LeTraNets"),
    *("Logistic regression, with unlabelled texts", "LeTraNets, with unlabelled texts"),
]
CLAIMS = {"Without unlabelled texts": (SYSTEMS[3], SYSTEMS[2]), "With": (SYSTEMS[5], SYSTEMS[4])}


@cached("contextual_regression")
def regression(config: ConfigDict) -> dict[str, Any]:
    """Returns each calibration's probabilities [folds, texts, classes], and the true labels.

    A text's features are the mean over its segments of their mean states, without projection.
    """
    keep_compiled_programs()
    data = transfer.load_data(config)
    splits, known = data.splits, {}
    backbone = ContextualBackbone(config, splits.segmenter, splits.labelled.texts)

    def features(texts: Sequence[Text]) -> np.ndarray:
        documents = list(map(tuple, splits.segmented(texts)))
        if new := list({segment for each in documents for segment in each}.difference(known)):
            (rows,), states = backbone.states([new])
            known.update(zip(new, (states[x].mean(axis=0, dtype="f4") for x in rows), strict=True))
        return np.array([np.mean([known[x] for x in each], axis=0) for each in documents])

    classifier = logistic_regression(0.002, class_weight="balanced")  # The best C on dev.
    linear = Linear(splits, make_pipeline(StandardScaler(), classifier), features)
    texts, found = splits.segmented(data.scored.texts), {"labels": data.scored.labels}
    with tempfile.TemporaryDirectory() as folder:
        for kind in REGRESSIONS.values():
            calibrated = changed(config, {"model.calibration": kind})
            models = (fit(calibrated, splits, folder, x, linear) for x in range(config.train.folds))
            found[kind] = [model.probabilities(texts) for model in models]
    return found


def regression_folds(row: dict[str, Any], calibration: str) -> Folds:
    found, ratings = regression(make_config(row)), row["data.labels"] == "fine"
    labels = np.array(found["labels"])
    return [
        metrics.score(each, labels, ratings=ratings)
        | {"errors": metrics.encode_errors(each.argmax(axis=1), labels, ratings=ratings)}
        for each in np.array(found[calibration])
    ]


def row_of(task: Task, system: str, seed: int = 0) -> dict[str, Any]:
    return task.shipped() | CELLS.get(system, {}) | {"seed": seed}


def print_scores(folds: Any, sweep: Sweep, direction: str) -> None:
    columns = [
        (task, metric)
        for task in tasks(direction)
        for metric in (["accuracy"] if task.labels == "polarity" else ["accuracy", "rmse"])
    ]

    def fixed(scores: Any) -> list[str]:
        return [formatted(scores(task)[metric], metric) for task, metric in columns]

    rows = [
        ["Constant answer", *fixed(lambda task: sweep[row_of(task, "LeTraNets")]["constant"])],
        *([y, *(mean_and_spread(folds(x, y), metric) for x, metric in columns)] for y in SYSTEMS),
        ["Published, chosen on test data", *fixed(lambda x: published_scores("letranets", *x))],
    ]
    titles = [task.title if metric == "accuracy" else "RMSE" for task, metric in columns]
    print_table([f"In context, {DIRECTIONS[direction].lower()}", *titles], rows)


def print_means(folds: Any, sweep: Sweep) -> None:
    polar = [task for task in TASKS if task.labels == "polarity"]

    def means(scores: Any) -> list[str]:
        groups = [*(tasks(direction, "polarity") for direction in DIRECTIONS), polar]
        return [percent(statistics.fmean(map(scores, group))) for group in groups]

    rows = [
        [
            "Constant answer",
            *means(lambda x: sweep[row_of(x, "LeTraNets")]["constant"]["accuracy"]),
        ],
        *([y, *means(lambda x, y=y: mean(folds(x, y)))] for y in SYSTEMS),
        [
            "Published, chosen on test data",
            *means(lambda task: published_scores("letranets", *task)["accuracy"]),
        ],
    ]
    print_table(["Polarity, mean of three sets", *DIRECTIONS.values(), "Both"], rows)
    aucs = [[y, *(mean(folds(x, y), "auc") for x in polar)] for y in SYSTEMS]
    keep_table("AUC", ["", *(f"{x.title}, {x.direction}" for x in polar)], aucs)


def print_claims(folds: Any) -> None:
    groups = [tasks(way, labels) for way in DIRECTIONS for labels in ("polarity", "fine")]

    def leads(pair: tuple[str, str]) -> list[str]:
        return [lead(*([folds(x, y) for x in group] for y in pair)) for group in groups]

    print_table(
        [
            "LeTraNets' lead over logistic regression",
            "Long to short",
            "5 classes",
            "Short to long",
            "5 classes",
        ],
        [[title, *leads(pair)] for title, pair in CLAIMS.items()],
    )


def main() -> None:
    # A run with unlabelled texts comes late, so that it can take the folds of the one without.
    rows = [row_of(task, system) for system in CELLS if system in SYSTEMS for task in TASKS]
    of_main_job = "TF-IDF, uncalibrated", "TF-IDF", "Logistic regression", "LeTraNets"
    sweep = Sweep(rows + [row_of(MAIN_JOB, x, seed) for x in of_main_job for seed in SEEDS])

    @functools.cache
    def folds(task: Task, system: str, seed: int = 0) -> Folds:
        row = row_of(task, system, seed)
        if system in REGRESSIONS:
            return regression_folds(row, REGRESSIONS[system])
        found = sweep.folds(row)
        return [x["uncalibrated"] for x in found] if system == "LeTraNets, uncalibrated" else found

    print_means(folds, sweep)
    for direction in DIRECTIONS:
        print_scores(folds, sweep, direction)
    print_claims(folds)
    scores = {x: [mean(folds(MAIN_JOB, x, seed)) for seed in SEEDS] for x in of_main_job}
    print_table(
        ["MOV_KO, short to long", *(f"Seed {seed}" for seed in SEEDS), "Mean"],
        [[x, *map(percent, [*each, statistics.fmean(each)])] for x, each in scores.items()],
    )


if __name__ == "__main__":
    script.start(main)
