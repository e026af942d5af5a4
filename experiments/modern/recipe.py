"""The modern recipe with one thing changed, at equal time. Run nothing beside its timing.

python -m experiments.modern.recipe
"""

import timeit
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import Row, make_config
from experiments.common.tables import print_table
from experiments.common.training import Sweep, cached
from experiments.speed.workloads.pretraining import BertPretraining

# The recipe's steps: about 110 seconds on two AVX2 cores, and 11 minutes.
BRIEF, LONG = 180, 1000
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
# How many seeds a change has at each length.
SEEDS = {
    BRIEF: dict.fromkeys(CHANGES, 1)
    | dict.fromkeys(["The recipe", "Convolution without pooling"], 3),
    LONG: dict.fromkeys(
        ["The recipe", "AdamW", "No conv-pool layer", "Convolution without pooling"], 1
    ),
}
_TURNS = 9


@cached("modern_step_times")
def step_seconds(*configs: ConfigDict) -> dict[str, list[float]]:
    """Times each change's step. They take turns, so that noise slows all alike."""

    def timer(config: ConfigDict) -> Callable[[], float]:
        bert = BertPretraining(config)
        step, (batch,) = bert.new_stepper(), bert.batches(1)
        step(batch)  # Compiles.
        return lambda: timeit.timeit(lambda: step(batch), number=1)

    timers = dict(zip(CHANGES, map(timer, configs), strict=True))
    turns = [{title: each() for title, each in timers.items()} for _ in range(_TURNS)]
    return {title: [turn[title] for turn in turns] for title in timers}


def runs(title: str, recipe_steps: int) -> list[Row]:
    """Returns a change's runs, with as many steps as fit the time of the recipe's."""
    seconds = step_seconds(*(make_config(RECIPE | change) for change in CHANGES.values()))
    steps = round(recipe_steps * np.median(np.divide(seconds["The recipe"], seconds[title])))
    row = RECIPE | CHANGES[title] | {"train.steps": steps}
    if recipe_steps == BRIEF:
        row["train.validate_every"] = steps
    return [row | {"seed": seed} for seed in range(SEEDS[recipe_steps].get(title, 0))]


def gain(results: dict) -> float:
    return results["unigram_loss_at_mask"] - results["mlm_loss_at_mask"]


def main() -> None:
    script.parser().parse_known_args()  # So that --help times nothing.
    found = {title: [runs(title, steps) for steps in SEEDS] for title in CHANGES}
    sweep = Sweep(
        [row for lengths in found.values() for rows in lengths for row in rows],
        fixed=["train.steps"],
    )

    def cells(rows: list[Row]) -> list[str]:
        gains = ", ".join(f"{gain(sweep[row]):.2f}" for row in rows)
        return [f"{rows[0]['train.steps']:,}" if rows else "", gains]

    print_table(
        ["", "Steps in 2 minutes", "Nats, by seed", "Steps in 11 minutes", "Nats"],
        [[title, *cells(brief), *cells(shipped)] for title, (brief, shipped) in found.items()],
    )


if __name__ == "__main__":
    script.start(main)
