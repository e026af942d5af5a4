"""What the encoder costs in a training step. Run nothing beside it.

python experiments/encoder_timing.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable

import jax
from cells import Table, print_table
from etils import epath

from lengthxfer import console
from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.sweeps import plan
from lengthxfer.tasks.classify import Job
from lengthxfer.tasks.sequence_methods import RECIPES
from lengthxfer.training.devices import Devices, keep_compiled_programs

MODELS = {"lstm": "LSTM", "encoder_lstm": "Encoder-LSTM", "conv_pool_cnn": "CNN"}
STEPS, TURNS = 64, 5


def timer(name: str, model: str) -> Callable[[], float]:
    """A function that trains on the first batches of a set, and returns the seconds of a step."""
    (config,) = plan.configs(name, [{"model.name": model}])
    data = load_holdout_data(**config.data)
    recipe, devices = RECIPES[model](config), Devices(tuple(jax.devices()[:1]))
    recipe.prepare(data.training.texts, len(data.classes))
    with tempfile.TemporaryDirectory() as folder:
        job = Job(config, recipe, epath.Path(folder), devices)
    batcher, method = job.batcher("training", data.training), job.method
    batches = [batcher.batch(config.seed, step) for step in range(STEPS)]
    trainer = job.trainer(STEPS)

    def seconds() -> float:
        state = trainer.start_stage(0, method.params, jax.random.key(0))
        started = time.perf_counter()
        for batch in batches:
            state, _ = trainer.steps[0](state, batch)
        jax.block_until_ready(state)
        return (time.perf_counter() - started) / STEPS

    seconds()  # Compiles.
    return seconds


def step_times(name: str) -> dict[str, list[float]]:
    """In milliseconds. The models take turns, so that a noisy machine slows all alike."""
    keep_compiled_programs()
    timers = {model: timer(name, model) for model in MODELS}
    turns = [{model: 1000 * each() for model, each in timers.items()} for _ in range(TURNS)]
    return {model: [turn[model] for turn in turns] for model in MODELS}


def main() -> None:
    times = Table("encoder_timing").cell(step_times, "imdb")
    rows = [
        [MODELS[model], f"{statistics.median(x):.0f}", f"{min(x):.0f} to {max(x):.0f}"]
        for model, x in times.items()
    ]
    print_table(["A step on IMDb", "Milliseconds", "Range"], rows)


if __name__ == "__main__":
    console.set_up_process()
    main()
