"""Both presets on the tasks of the paper's Table 3, and the README's headline figures.

python -m experiments.presets.tables
"""

import statistics

from experiments.common import script
from experiments.common.tables import both_directions, print_table
from experiments.presets import scores
from experiments.transfer_paper.paper import DIRECTIONS, RATED_SETS, SETS, Task
from lengthxfer.evaluation.published import published_scores

SYSTEMS = {
    "constant": "Best constant answer",
    "tfidf": "TF-IDF",
    "fast uncalibrated": "`fast`",
    "fast calibrated": "`fast`, with unlabelled texts",
    "linear": "The frozen encoder under logistic regression",
    "uncalibrated": "`best` without calibration",
    "pseudo": "`best`, calibrated on pseudo-texts",
    "calibrated": "`best`, with unlabelled texts",
    "published": "LeTraNets, published",
}
HEADLINE = {
    "constant": SYSTEMS["constant"],
    "tfidf": SYSTEMS["tfidf"],
    "fast uncalibrated": "LeTraNets as built here (`--preset fast`)",
    "fast calibrated": "The same, with unlabelled target texts",
    "published": "LeTraNets as published, whose released script chooses checkpoints on test data",
    "pseudo": "Our best recipe (`--preset best`)",
    "calibrated": "The same, with unlabelled target texts (the `*_best` configs)",
}


def task_scores(task: Task) -> dict[str, float]:
    """Returns every system's scores, under keys such as "tfidf accuracy"."""
    best = scores.best_config(task)
    found = scores.best_scores(best) | scores.baseline_scores(best)
    found |= {f"published {name}": x for name, x in published_scores("letranets", *task).items()}
    if task.labels == "polarity":
        fast = scores.fast_scores(scores.fast_config(task))
        found |= {f"fast {name}": x for name, x in fast.items()}
    return found


def main() -> None:
    script.parser().parse_args()
    polarity = [[task_scores(Task(name, way)) for way in DIRECTIONS] for name in SETS]
    fine = [[task_scores(Task(name, way, "fine")) for way in DIRECTIONS] for name in RATED_SETS]

    def cells(sets: list[list[dict[str, float]]], key: str) -> list[str]:
        return [both_directions(task[key] for task in pair) for pair in sets]

    def mean(system: str) -> float:
        return statistics.mean(task[f"{system} accuracy"] for pair in polarity for task in pair)

    print_table(
        ["Polarity accuracy", *map(str.upper, SETS), "Mean"],
        [[title, *cells(polarity, f"{x} accuracy"), mean(x)] for x, title in SYSTEMS.items()],
    )
    titles = [f"{name.upper()} {metric}" for metric in ("accuracy", "RMSE") for name in RATED_SETS]
    rows = [
        [title, *cells(fine, f"{system} accuracy"), *cells(fine, f"{system} rmse")]
        for system, title in SYSTEMS.items()
        if not system.startswith("fast")
    ]
    print_table(["Five classes", *titles], rows)
    print_table(["", "Accuracy"], [[title, mean(system)] for system, title in HEADLINE.items()])


if __name__ == "__main__":
    script.start(main)
