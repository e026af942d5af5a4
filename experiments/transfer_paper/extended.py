"""The paper's models with calibration, and on a pretrained encoder, on the tasks of its Table 3.

python -m experiments.transfer_paper.extended
"""

import statistics

from experiments.common import script
from experiments.common.tables import both_directions, keep_table, print_table
from experiments.transfer_paper import extended_scores as scores
from experiments.transfer_paper.paper import DIRECTIONS, RATED_SETS, SETS, Task

SYSTEMS = {
    "constant": "Best constant answer",
    "letranets calibrated": "LeTraNets, calibrated on unlabelled texts",
    "linear": "The frozen encoder under logistic regression",
    "uncalibrated": "BaggedCNN on the frozen encoder",
    "pseudo": "The same, calibrated on pseudo-texts",
    "calibrated": "The same, calibrated on unlabelled texts",
}


def task_scores(task: Task) -> dict[str, float]:
    """Returns every system's scores, under keys such as "linear accuracy"."""
    best = scores.best_run(task)
    found = scores.best_scores(best) | scores.baseline_scores(best)
    if task.labels == "polarity":
        letranets = scores.letranets_scores(scores.letranets_config(task))
        found |= {f"letranets {name}": x for name, x in letranets.items()}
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
        if not system.startswith("letranets")
    ]
    print_table(["Five classes", *titles], rows)
    keep_table(
        "The last row's standard deviation of accuracy over folds",
        ["", *map(str.upper, SETS)],
        [
            ["Polarity", *cells(polarity, "spread accuracy")],
            ["Five classes", "", *cells(fine, "spread accuracy")],
        ],
    )


if __name__ == "__main__":
    script.start(main)
