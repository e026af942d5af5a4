"""Table 3: every system in both directions, and the paper's claims about them.

python -m experiments.transfer_paper.table3
"""

import statistics

from experiments.common import script
from experiments.common.tables import keep_table, lead, mean, mean_and_spread, percent, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import DIRECTIONS, SYSTEMS, Task, systems, tasks
from lengthxfer.evaluation.published import published_scores

CLAIMS = [
    *((system, "CNN") for system in ("SCL", "NeuSCL", "SCL+CNN", "NeuSCL+CNN", "MASM+CNN")),
    ("BaggedCNN", "MILNet"),
    *(("LeTraNets", system) for system in ("CNN", "TF-IDF", "NeuSCL", "SCL+CNN")),
    *(("LeTraNets", system) for system in ("NeuSCL+CNN", "MILNet", "BaggedCNN")),
]


def formatted(value: float, metric: str) -> str:
    return percent(value) if metric == "accuracy" else f"{value:.2f}"


def _ours_and_published(sweep: Sweep, system: str, task: Task, metric: str) -> str:
    published = published_scores(SYSTEMS[system].get("model.name", ""), *task)
    is_the_papers = published and len(SYSTEMS[system]) == 1
    beside = f" ({formatted(published[metric], metric)})" if is_the_papers else ""
    return mean_and_spread(sweep.folds(task.row(system)), metric) + beside


def print_scores(sweep: Sweep, direction: str) -> None:
    columns = [
        (task, metric)
        for task in tasks(direction)
        for metric in (["accuracy"] if task.labels == "polarity" else ["accuracy", "rmse"])
    ]
    constant = [formatted(sweep[task.row("CNN")]["constant"][x], x) for task, x in columns]
    rows = [["Constant answer", *constant]]
    for system in systems(direction):
        rows.append([system, *(_ours_and_published(sweep, system, *x) for x in columns)])
    titles = [task.title if x == "accuracy" else "RMSE" for task, x in columns]
    print_table([DIRECTIONS[direction], *titles], rows)
    polar = tasks(direction, "polarity")
    aucs = [[y, *(mean(sweep.folds(x.row(y)), "auc") for x in polar)] for y in systems(direction)]
    keep_table("AUC on each set", [DIRECTIONS[direction], *(x.title for x in polar)], aucs)


def print_ranking(sweep: Sweep) -> None:
    """Prints accuracy beside AUC, which tells a poor ranking from a misplaced threshold."""
    rows = []
    for system in SYSTEMS:
        row = [system]
        for direction in DIRECTIONS:
            if system not in systems(direction):
                row += ["", ""]
                continue
            runs = [sweep.folds(task.row(system)) for task in tasks(direction, "polarity")]
            accuracy, auc = (
                statistics.fmean(mean(x, y) for x in runs) for y in ("accuracy", "auc")
            )
            row += [percent(accuracy), f"{auc:.3f}"]
        rows.append(row)
    print_table(["Mean over the three sets", "Long to short", "AUC", "Short to long", "AUC"], rows)


def print_claims(sweep: Sweep) -> None:
    columns = [(direction, labels) for direction in DIRECTIONS for labels in ("polarity", "fine")]

    def compare(pair: tuple[str, str], direction: str, labels: str) -> str:
        if not set(pair) <= set(systems(direction)):
            return ""
        return lead(*([sweep.folds(x.row(y)) for x in tasks(direction, labels)] for y in pair))

    print_table(
        ["Lead in points", "Long to short", "5 classes", "Short to long", "5 classes"],
        [[" over ".join(pair), *(compare(pair, *x) for x in columns)] for pair in CLAIMS],
    )


def main() -> None:
    sweep = Sweep(task.row(x) for way in DIRECTIONS for x in systems(way) for task in tasks(way))
    for direction in DIRECTIONS:
        print_scores(sweep, direction)
    print_ranking(sweep)
    print_claims(sweep)


if __name__ == "__main__":
    script.start(main)
