"""Table 4 on contextual vectors: none, one or all of the mechanisms. Three seeds, on dev.

python -m experiments.transfer_paper.mechanisms
"""

import statistics

from experiments.common import script
from experiments.common.tables import Folds, lead, mean, mean_and_spread, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import DIRECTIONS, SETS, Task
from experiments.transfer_paper.table4 import OFF, only

SEEDS = 0, 1, 2
VARIANTS = "None", *OFF, "All"
TASKS = [Task(name, direction) for direction in reversed(DIRECTIONS) for name in SETS]
TASKS.remove(Task("mov_en", "long_to_short"))  # It would take as long as three of the others.
_EPOCHS_OF_A_SINGLE_STAGE = 8  # Under stepwise pretraining, each encoder trains in two stages.


def row(task: Task, kept: str, seed: int) -> dict:
    overrides = {} if kept == "All" else only(kept)
    if "model.stepwise_pretraining" in overrides:
        overrides["train.epochs"] = _EPOCHS_OF_A_SINGLE_STAGE
    return task.shipped() | overrides | {"data.score_on": "dev", "train.folds": 1, "seed": seed}


def main() -> None:
    sweep = Sweep(row(task, kept, seed) for task in TASKS for kept in VARIANTS for seed in SEEDS)

    def runs(kept: str) -> list[Folds]:
        return [[sweep.folds(row(task, kept, seed))[0] for seed in SEEDS] for task in TASKS]

    rows = []
    for kept in VARIANTS:
        found = runs(kept)
        by_seed = [{"accuracy": mean(each)} for each in zip(*found, strict=True)]
        auc = statistics.fmean(mean(each, "auc") for each in found)
        gain = "" if kept == "None" else lead(found, runs("None"))
        rows.append([kept, *map(mean_and_spread, [*found, by_seed]), auc, gain])
    titles = [f"{x.title} {'S>L' if x.direction == 'short_to_long' else 'L>S'}" for x in TASKS]
    print_table(["In context, on dev", *titles, "Mean", "AUC", "Lead over none"], rows)


if __name__ == "__main__":
    script.start(main)
