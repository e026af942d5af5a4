"""What each part of the `fast` preset adds, as mean accuracies over the suite. One seed, on dev.

python -m experiments.design_choices.ensemble
"""

import contextlib
from unittest import mock

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed
from experiments.common.tables import percent, print_table
from experiments.common.training import cached
from experiments.presets import runs, suite
from lengthxfer.methods.views import Views

ROWS = {  # A variant of the code, and overrides.
    "`fast`": ("shipped", {}),
    "Without the names": ("nameless", {}),
    "Without the teacher": ("shipped", {"model.teacher": ""}),
    "Without self-training": ("shipped", {"model.self_training": False}),
    "Without the correction for neutral words": ("uncorrected", {}),
}


@cached("ensemble_ablations")
def measure(config: ConfigDict, name: str, variant: str) -> dict[str, float]:
    task = suite.load(name, config.data.direction, "dev")

    def nothing(views: Views, *_: np.ndarray) -> list[np.ndarray]:
        return []

    change = mock.patch.object(Views, "neutral_parts", nothing)
    with change if variant == "uncorrected" else contextlib.nullcontext():
        every, few = (
            runs.train(
                config, name, labelled, task.pool.texts, names=[] if variant == "nameless" else None
            )
            for labelled in (task.labelled, suite.draw(task.labelled, 100, seed=0))
        )
    return {
        k: runs.is_right(x, name, task.scored).mean() for k, x in {"all": every, "100": few}.items()
    }


def main() -> None:
    script.parser().parse_args()
    rows = []
    for title, (variant, overrides) in ROWS.items():
        configs = [(changed(runs.preset_config("fast", *x), overrides), x[0]) for x in suite.TASKS]
        found = [measure(*each, variant) for each in configs]
        every, few = (np.array([each[key] for each in found]) for key in ("all", "100"))
        rows.append([title, *map(percent, (*every.reshape(-1, 2).mean(axis=0), few.mean()))])
    print_table(["On dev", "Long to short", "Short to long", "Both, with 100 labels"], rows)


if __name__ == "__main__":
    script.start(main)
