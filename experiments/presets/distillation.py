"""How much of `best`'s lead a `fast` model keeps when `best` is its teacher. One seed.

python -m experiments.presets.distillation [--dev]
"""

import dataclasses
from typing import Any
from unittest import mock

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed
from experiments.common.tables import keep_table, percent, print_table
from experiments.common.training import cached
from experiments.presets import runs, suite
from lengthxfer.methods import teachers
from lengthxfer.methods.backbones import BertBackbone


@cached("distillation")
def accuracies(best: ConfigDict, fast: ConfigDict, name: str, part: str) -> dict[str, Any]:
    task = suite.load(name, best.data.direction, part)
    data = name, task.labelled, task.pool.texts
    teacher = runs.train(best, *data)
    # In place of a saved copy, which would encode the same sentences again.
    rounded = dataclasses.replace(teacher.scorer.frozen, half_precision=True)
    cache = BertBackbone(best, suite.segmenter(name)).cache_of(rounded)
    saved = dataclasses.replace(teacher, scorer=dataclasses.replace(teacher.scorer, cache=cache))
    with (
        mock.patch.object(teachers, "is_saved_model", bool),
        mock.patch.object(teachers, "file_sha256", str),
        mock.patch.object(teachers.folder, "load", return_value=saved),
    ):
        student = runs.train(changed(fast, {"model.teacher": "best"}), *data)
    models = {"`fast`": runs.train(fast, *data), "Distilled": student, "`best`": teacher}
    return {title: runs.is_right(x, name, task.scored).mean() for title, x in models.items()}


def main() -> None:
    parser = script.parser()
    parser.add_argument("--dev", action="store_true", help="score on dev, as all tuning must")
    part = "dev" if parser.parse_args().dev else "test"
    found = [
        accuracies(runs.preset_config("best", *x), runs.preset_config("fast", *x), x[0], part)
        for x in suite.TASKS
    ]
    scores_TxM = np.array([list(each.values()) for each in found])
    print_table(["", *found[0]], [["Mean of the 14 tasks", *map(percent, scores_TxM.mean(axis=0))]])
    rows = [[*task, *map(percent, x)] for task, x in zip(suite.TASKS, scores_TxM, strict=True)]
    keep_table("Each task", ["Set", "Direction", *found[0]], rows)


if __name__ == "__main__":
    script.start(main)
