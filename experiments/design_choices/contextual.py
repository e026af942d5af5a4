"""Ablations of the recipe of `mov_ko`, `mov_en` and `res_en`. Two folds, on dev.

python -m experiments.design_choices.contextual
"""

from experiments.common import script
from experiments.common.tables import Folds, mean, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import Task

TASKS = {
    "RES_EN short to long": Task("res_en", "short_to_long"),
    "MOV_KO short to long": Task("mov_ko", "short_to_long"),
    "MOV_KO long to short": Task("mov_ko", "long_to_short"),
}
VARIANTS = {
    "The recipe": {},
    "8 layers": {"model.vector_layers": 8},
    "12 layers": {"model.vector_layers": 12},
    "e5-small-v2": {"model.vectors": "intfloat/e5-small-v2"},
    "64 dimensions": {"model.embedding_size": 64},
    "Classes not balanced": {"train.balance_classes": False},
    "Weights not averaged": {"train.averaging": 0.0},
}
UNCALIBRATED = {"Not calibrated": "The recipe", "Nor balanced": "Classes not balanced"}


def row(task: Task, overrides: dict) -> dict | None:
    if "model.vectors" in overrides and task.name == "mov_ko":  # It reads only English.
        return None
    return task.shipped() | {"data.score_on": "dev", "train.folds": 2} | overrides


def cell(folds: Folds) -> str:
    return f"{mean(folds):.3f} ({mean(folds, 'auc'):.3f})"


def main() -> None:
    rows = {title: [row(task, x) for task in TASKS.values()] for title, x in VARIANTS.items()}
    sweep = Sweep(each for cells in rows.values() for each in cells if each)
    table = [[title, *(cell(sweep.folds(x)) if x else "" for x in rows[title])] for title in rows]
    for title, variant in UNCALIBRATED.items():
        before = ([fold["uncalibrated"] for fold in sweep.folds(x)] for x in rows[variant] if x)
        table.append([title, *map(cell, before)])
    print_table(["Accuracy (AUC) in context", *TASKS], table)


if __name__ == "__main__":
    script.start(main)
