"""What the encoder costs in a training step. Run nothing beside it.

python experiments/encoder_timing.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable

import jax
from cells import Table, print_table
from encoder_table3 import DOUBLE, PLAIN, SAME, SMALL_TRAINING
from etils import epath
from sweeping import Row

from lengthxfer import console
from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.sweeps import plan
from lengthxfer.tasks.classify import Job
from lengthxfer.tasks.sequence_methods import RECIPES
from lengthxfer.training.compilation_cache import keep_compiled_programs
from lengthxfer.training.devices import Devices

_WORD_MODELS = {"LSTM": "lstm", "Encoder-LSTM": "encoder_lstm", "CNN": "conv_pool_cnn"}
_BERT = {"config": "finetune_small_bert", "data.name": "imdb"} | SMALL_TRAINING
MODELS = {
    "words": {title: {"config": "imdb", "model.name": x} for title, x in _WORD_MODELS.items()},
    "bert": {
        PLAIN: _BERT,
        SAME: _BERT | {"model.conv_pool_layers": 1},
        DOUBLE: _BERT | {"model.conv_pool_layers": 1, "data.max_length": 1028},
    },
}
STEPS, TURNS = {"words": 64, "bert": 16}, 5
_BATCHES_TO_PICK_FROM = 1024


def timer(row: Row, steps: int) -> Callable[[], float]:
    """A function that trains on some batches of a set, and returns the seconds of a step."""
    (config,) = plan.configs(None, [row])
    data = load_holdout_data(**config.data)
    recipe, devices = RECIPES[config.model.name](config), Devices(tuple(jax.devices()[:1]))
    recipe.prepare(data.training.texts, len(data.classes))
    with tempfile.TemporaryDirectory() as folder:
        job = Job(config, recipe, epath.Path(folder), devices)
    batcher, method = job.batcher("training", data.training), job.method
    # Evenly spaced by length, since a few random batches may miss the longest, which cost most.
    batches = [batcher.batch(config.seed, step) for step in range(_BATCHES_TO_PICK_FROM)]
    batches.sort(key=lambda batch: sum(x.size for x in jax.tree.leaves(batch)))
    stride = len(batches) // steps
    batches = batches[stride // 2 :: stride]
    trainer = job.trainer(steps)

    def seconds() -> float:
        state = trainer.start_stage(0, method.params, jax.random.key(0))
        started = time.perf_counter()
        for batch in batches:
            state, _ = trainer.steps[0](state, batch)
        jax.block_until_ready(state)
        return (time.perf_counter() - started) / steps

    seconds()  # Compiles.
    return seconds


def step_times(family: str) -> dict[str, list[float]]:
    """In milliseconds. The models take turns, so that a noisy machine slows all alike."""
    keep_compiled_programs()
    timers = {model: timer(row, STEPS[family]) for model, row in MODELS[family].items()}
    turns = [{model: 1000 * each() for model, each in timers.items()} for _ in range(TURNS)]
    return {model: [turn[model] for turn in turns] for model in timers}


def main() -> None:
    for family in MODELS:
        rows = [
            [model, f"{statistics.median(x):,.0f}", f"{min(x):,.0f} to {max(x):,.0f}"]
            for model, x in Table("encoder_timing").cell(step_times, family).items()
        ]
        print_table(["A step on IMDb", "Milliseconds", "Range"], rows)


if __name__ == "__main__":
    console.set_up_process()
    main()
