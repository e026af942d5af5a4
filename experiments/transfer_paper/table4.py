"""Table 4: LeTraNets with none, one or all of its three training mechanisms.

python -m experiments.transfer_paper.table4 [--config.train.folds=5]
"""

from experiments.common import script
from experiments.common.tables import lead, mean_and_spread, percent, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import DIRECTIONS, Task, tasks

FOLDS = {"long_to_short": 2, "short_to_long": 5}
OFF = {
    "JT": {"model.joint_training": False},
    "PR": {"model.prediction_regularization": 0.0},
    "SP": {"model.stepwise_pretraining": False},
}
PUBLISHED = {
    "long_to_short": {
        "None": (0.767, 0.800, 0.470, 0.630, 0.240),
        "JT": (0.782, 0.838, 0.480, 0.637, 0.255),
        "PR": (0.777, 0.848, 0.487, 0.637, 0.253),
        "SP": (0.782, 0.845, 0.495, 0.635, 0.260),
        "All": (0.795, 0.863, 0.502, 0.652, 0.265),
    },
    "short_to_long": {
        "None": (0.780, 0.813, 0.435, 0.595, 0.465),
        "JT": (0.797, 0.835, 0.453, 0.620, 0.468),
        "PR": (0.813, 0.830, 0.448, 0.610, 0.465),
        "SP": (0.808, 0.835, 0.475, 0.610, 0.468),
        "All": (0.810, 0.858, 0.478, 0.625, 0.493),
    },
}


def only(kept: str) -> dict:
    """Returns the overrides that turn off all mechanisms but one."""
    return {key: x for name in OFF if name != kept for key, x in OFF[name].items()}


def row(task: Task, kept: str) -> dict:
    if kept == "All":
        return task.row("LeTraNets")  # Table 3's cell.
    return task.row("LeTraNets", only(kept) | {"train.folds": FOLDS[task.direction]})


def print_direction(sweep: Sweep, direction: str) -> None:
    columns = tasks(direction)
    count = len(sweep.folds(row(columns[0], "None")))
    rows = [
        [
            "Constant answer",
            *(percent(sweep[row(x, "All")]["constant"]["accuracy"]) for x in columns),
        ],
        ["TF-IDF", *(mean_and_spread(sweep.folds(x.row("TF-IDF"))[:count]) for x in columns)],
    ]
    rows = [[*each, "", ""] for each in rows]

    def runs(kept: str, *labels: str) -> list:
        return [sweep.folds(row(task, kept))[:count] for task in tasks(direction, *labels)]

    for kept, published in PUBLISHED[direction].items():
        pairs = zip(runs(kept), published, strict=True)
        cells = [f"{mean_and_spread(ours)} ({percent(theirs)})" for ours, theirs in pairs]
        leads = [lead(runs(kept, x), runs("None", x)) for x in ("polarity", "fine")]
        rows.append([kept, *cells, *(["", ""] if kept == "None" else leads)])
    title = f"{DIRECTIONS[direction]}, {count} of 5 folds"
    print_table([title, *(x.title for x in columns), "Lead over none", "5 classes"], rows)


def main() -> None:
    every = [task for direction in DIRECTIONS for task in tasks(direction)]
    rows = [row(task, kept) for task in every for kept in PUBLISHED[task.direction]]
    sweep = Sweep(rows + [task.row("TF-IDF") for task in every])
    for direction in DIRECTIONS:
        print_direction(sweep, direction)


if __name__ == "__main__":
    script.start(main)
