"""Table 1: the transfer loss, or how much more a system errs after training on the other length.

python -m experiments.transfer_paper.table1

To tune all of BERT, on an accelerator:
    --config.model.tuned_layers=12 --config.model.pretrained_layers=12
"""

from experiments.common import script
from experiments.common.tables import lead, mean, percent, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import DIRECTIONS, SETS, Task

FROZEN_BERT = {
    "model.pretrained": "google-bert/bert-base-multilingual-cased",
    "model.pretrained_layers": 8,
    "train.learning_rate": 0.1,
    "train.max_norm": 0.3,
}
ROWS = {
    "BoW": ("BoW", {}),
    "TF-IDF": ("TF-IDF", {}),
    "CNN": ("CNN", {}),
    "Multilingual BERT, frozen": ("CNN", FROZEN_BERT),
    "LeTraNets": ("LeTraNets", {}),
}
PUBLISHED = {
    "BoW": (4.2, 9.8, 5.8, 9.8, 17.5, 13.0),
    "CNN": (5.5, 5.7, 5.8, 11.8, 6.3, 14.5),
    "Multilingual BERT, frozen": (5.3, 5.7, 4.5, 8.5, 3.0, 10.0),
    "LeTraNets": (-1.2, 0.5, 3.2, -1.5, 0.6, 4.5),
}
TASKS = [Task(name, direction) for name in SETS for direction in DIRECTIONS]


def main() -> None:
    both = [*TASKS, *(task.in_channel for task in TASKS)]
    sweep = Sweep(task.row(*system) for system in ROWS.values() for task in both)
    losses = []
    accuracies = [
        ["Constant answer", *(percent(sweep[x.row("CNN")]["constant"]["accuracy"]) for x in TASKS)]
    ]
    for title, system in ROWS.items():
        across = [sweep.folds(task.row(*system)) for task in TASKS]
        within = [sweep.folds(task.in_channel.row(*system)) for task in TASKS]
        cells = [f"{100 * (mean(x) - mean(y)):.1f}" for x, y in zip(within, across, strict=True)]
        if title in PUBLISHED:
            cells = [f"{x} ({y})" for x, y in zip(cells, PUBLISHED[title], strict=True)]
        is_tuned = sweep[TASKS[0].row(*system)]["config"]["model"]["tuned_layers"]
        shown = title.replace("frozen", "tuned") if is_tuned else title
        losses.append([shown, *cells, lead(within, across)])
        accuracies.append([shown, *(percent(mean(folds)) for folds in within)])
    ways = [f"{name.upper()} {way}" for name in SETS for way in ("L>S", "S>L")]
    print_table(["Transfer loss", *ways, "Mean"], losses)
    lengths = [f"{name.upper()} {length}" for name in SETS for length in ("short", "long")]
    print_table(["Same-length accuracy", *lengths], accuracies)


if __name__ == "__main__":
    script.start(main)
