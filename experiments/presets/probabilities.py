"""How right the presets' probabilities are: on the suite's test texts, and on uneven classes.

python -m experiments.presets.probabilities
"""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed
from experiments.common.tables import keep_table, print_table
from experiments.common.training import cached
from experiments.presets import peers, runs, suite
from lengthxfer.evaluation import metrics
from lengthxfer.methods.baselines.linear import logistic_regression, tfidf_classifier

MEASURES = "Accuracy", "Macro F1", "Log loss", "Calibration error"
UNEVEN = [(name, direction) for name in suite.UNEVEN for direction in suite.DIRECTIONS]
_BINS = 10


def measured(probabilities_NxC: np.ndarray, task: suite.Task) -> list[float]:
    """Returns the `MEASURES`. The last is the mean gap of confidence and accuracy in ten bins."""
    labels_N = np.searchsorted(np.unique(task.labelled.labels), task.scored.labels)
    predicted_N, confidences_N = probabilities_NxC.argmax(axis=1), probabilities_NxC.max(axis=1)
    bins_N = np.minimum(confidences_N * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins_N, confidences_N - (predicted_N == labels_N)) / len(labels_N)
    classes = probabilities_NxC.shape[1]
    found = metrics.scores(("accuracy", "macro_f1"), labels_N, predicted_N, classes)
    return [*found.values(), metrics.log_loss(probabilities_NxC, labels_N), np.abs(gaps).sum()]


@cached("probabilities")
def of_preset(config: ConfigDict, name: str) -> dict[str, list[float]]:
    task, found = suite.load(name, config.data.direction, "test"), {}
    alone = changed(config, {"model.calibration": "none"})
    for key, each, pool in (", no unlabelled texts", alone, []), ("", config, task.pool.texts):
        model = runs.train(
            each, name, task.labelled, pool, ordinal=None if name in suite.UNEVEN else False
        )
        found[key] = measured(runs.probabilities(model, name, task.scored.texts), task)
    return found


@cached("peers_probabilities")
def of_peers(config: ConfigDict, name: str) -> dict[str, list[float]]:
    task = suite.load(name, config.data.direction, "test")
    (texts, labels), scored = (task.labelled.texts, task.labelled.labels), task.scored.texts
    counts_C = np.unique(labels, return_counts=True)[1]
    encoder = logistic_regression(10, max_iter=1000).fit(peers.embed(config, name, texts), labels)
    found = {
        "The source's shares": np.tile(counts_C / counts_C.sum(), (len(scored), 1)),
        peers.TITLES["ngrams"]: tfidf_classifier().fit(texts, labels).predict_proba(scored),
        peers.TITLES["encoder"]: encoder.predict_proba(peers.embed(config, name, scored)),
    }
    return {title: measured(each, task) for title, each in found.items()}


def systems(name: str, direction: str) -> dict[str, Any]:
    found = of_peers(runs.preset_config("fast", name, direction), name)
    for preset in "fast", "best":
        scores = of_preset(runs.preset_config(preset, name, direction), name)
        found = found | {f"`{preset}`{suffix}": each for suffix, each in scores.items()}
    return found


def main() -> None:
    script.parser().parse_args()
    found = {task: systems(*task) for task in [*suite.TASKS, *UNEVEN]}
    rows = []
    for title in found[UNEVEN[0]]:
        by_task = np.array([found[task][title] for task in suite.TASKS])
        rows.append([title, *by_task.mean(axis=0), by_task[:, -1].max()])
    print_table(["Mean of the 14 tasks", *MEASURES, "Its largest"], rows)
    for name, heading in suite.UNEVEN.items():
        pair = [found[name, direction] for direction in suite.DIRECTIONS]
        rows = [
            [x, *(f"{a:.3f} / {b:.3f}" for a, b in zip(*(y[x] for y in pair), strict=True))]
            for x in pair[0]
        ]
        print_table([f"{heading}, long to short / short to long", *MEASURES], rows)
    every = [[*task, title, *x] for task in suite.TASKS for title, x in found[task].items()]
    keep_table("Each task", ["Set", "Direction", "System", *MEASURES], every)


if __name__ == "__main__":
    script.start(main)
