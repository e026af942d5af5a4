"""The modern recipe with one thing changed, at equal time. Run nothing beside its timing.

python -m experiments.modern.recipe
"""

import timeit
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import Row, make_config
from experiments.common.store import stored
from experiments.common.sweep import Sweep
from experiments.common.tables import print_table
from experiments.speed.workloads.pretraining import SmallBert

STEPS = 180  # Of the recipe: about 110 seconds on two AVX2 cores.
RECIPE = {"config": "pretrain_modern"}
CHANGES: dict[str, Row] = {
    "The recipe": {},
    "Learned positions": {"model.positions": "learned"},
    "Post-norm": {"model.norm": "post"},
    "AdamW": {"train.optimizer": "adamw"},
    "15% masked": {"train.mask_share": 0.15},
    "40% masked": {"train.mask_share": 0.4},
    "With the next-sentence loss": {"train.next_sentence": True},
    "No conv-pool layer": {"model.conv_pool_layers": 0},
    "Convolution without pooling": {"model.conv_pool_size": 1},
    "Pooling, with filters one token wide": {"model.conv_pool_width": 1},
}
SEEDS = {"The recipe": 3}  # The others have one.
_TURNS = 9


@stored("modern_step_times")
def step_seconds(*configs: ConfigDict) -> dict[str, list[float]]:
    """Times each change's step. They take turns, so that noise slows all alike."""

    def timer(config: ConfigDict) -> Callable[[], float]:
        bert = SmallBert(config)
        step, (batch,) = bert.new_stepper(), bert.batches(1)
        step(batch)  # Compiles.
        return lambda: timeit.timeit(lambda: step(batch), number=1)

    timers = dict(zip(CHANGES, map(timer, configs), strict=True))
    turns = [{title: each() for title, each in timers.items()} for _ in range(_TURNS)]
    return {title: [turn[title] for turn in turns] for title in timers}


def runs(title: str) -> list[Row]:
    """Returns a change's runs, with as many steps as fit the recipe's time."""
    seconds = step_seconds(*(make_config(RECIPE | change) for change in CHANGES.values()))
    steps = round(STEPS * np.median(np.divide(seconds["The recipe"], seconds[title])))
    row = RECIPE | CHANGES[title] | {"train.steps": steps, "train.validate_every": steps}
    return [row | {"seed": seed} for seed in range(SEEDS.get(title, 1))]


def gain(results: dict) -> float:
    return results["unigram_loss_at_mask"] - results["mlm_loss_at_mask"]


def main() -> None:
    found = {title: runs(title) for title in CHANGES} | {"The recipe as shipped": [RECIPE]}
    sweep = Sweep([row for each in found.values() for row in each], fixed=["train.steps"])
    rows = []
    for title, each in found.items():
        steps = sweep[each[0]]["config"]["train"]["steps"]
        rows.append([title, f"{steps:,}", ", ".join(f"{gain(sweep[row]):.2f}" for row in each)])
    print_table(["", "Steps", "Nats under the unigram, by seed"], rows)


if __name__ == "__main__":
    script.start(main)
