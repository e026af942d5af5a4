"""Times the full LeTraNets step on MOV_EN, long to short, beside PyTorch.

    pip install '.[benchmark]'
    python experiments/benchmark.py

Both sides take turns on the same batches in one process, in float32, and each is timed
from lists of token ids to the updated weights.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import jax
import numpy as np
import torch
from cells import print_table
from ml_collections import ConfigDict
from torch_peer import Peer

from lengthxfer import allocator
from lengthxfer.data.batching import Examples
from lengthxfer.data.splits import load_transfer_data
from lengthxfer.flags import load_config
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import CnnReader
from lengthxfer.training.devices import Devices

Step = Callable[[Examples], float]


def make_steps(config: ConfigDict, folds: Folds) -> dict[str, Step]:
    """Our step and the peer's, from the same weights. Each returns its loss."""
    params = jax.device_get(folds.initial_params(0, jax.random.key(0)))
    state = folds.trainer.start_stage(0, params, jax.random.key(0))

    def ours(examples: Examples) -> float:
        nonlocal state
        state, losses = jax.block_until_ready(
            folds.trainer.steps[0](state, folds.batcher.batch(examples))
        )
        return float(losses["loss"])

    peer = Peer(params, config.model.dropout, config.model.prediction_regularization)
    return {"lengthxfer": ours, "PyTorch": peer.step}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20, help="timed steps on each side")
    count = parser.parse_args().steps

    config = load_config("mov_en")
    config.data.direction, config.data.score_on = "long_to_short", "dev"
    config.model.stepwise_pretraining = False
    data = load_transfer_data(**config.data)
    reader = CnnReader(config, raw=False)
    source, _ = reader.read(data.source.texts, [])

    def make_folds() -> Folds:
        devices = Devices(tuple(jax.devices()))
        return Folds(config, reader, source, data.source.labels, 2, devices)

    folds = make_folds()
    batches = [folds.sampler(0, 0).examples(step) for step in range(count + 2)]
    steps = make_steps(config, folds)
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for examples in batches:
        for name, step in steps.items():
            time.sleep(0.1)  # Lets the other side's threads stop spinning.
            started = time.perf_counter()
            step(examples)
            seconds[name].append(time.perf_counter() - started)

    config.model.dropout = 0.0  # The two draw different masks.
    losses = [list(map(step, batches[:4])) for step in make_steps(config, make_folds()).values()]
    np.testing.assert_allclose(*losses, rtol=1e-3, err_msg="the two sides compute different things")

    tokens = statistics.mean(sum(len(s) for d in each.documents for s in d) for each in batches)
    print(f"{count} steps of {tokens:.0f} tokens; {os.cpu_count()} cores, {jax.devices()}")
    print(f"jax {jax.__version__}, torch {torch.__version__}")
    print(f"Without dropout, four steps' losses differ by {np.ptp(losses, axis=0).max():.0e}\n")
    mean = {name: statistics.mean(each[2:]) for name, each in seconds.items()}
    print_table(
        ["", "Mean ms a step", "Fastest", "Slowest", "First step, with compilation (s)"],
        [
            [name, *(round(1e3 * x) for x in (mean[name], min(t[2:]), max(t[2:]))), f"{t[0]:.1f}"]
            for name, t in seconds.items()
        ],
    )
    print(f"lengthxfer is {mean['PyTorch'] / mean['lengthxfer']:.1f} times as fast")


if __name__ == "__main__":
    allocator.keep_freed_memory()  # As the command does; it holds for both sides.
    main()
