"""Checks the first device that JAX finds, and times it beside PyTorch. It needs no network.

    pip install -e '.[benchmark,cuda]'
    python -m experiments.accelerator [--store MACHINE]

All texts are random ones. The exit status is 1 if a check fails, or if JAX finds only a CPU.
With --cpu it runs there, and skips the checks that would compare the CPU with itself.
"""

import argparse
import functools
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from experiments.common import results
from experiments.common.configs import Row, make_config, paper_recipe
from experiments.common.tables import print_table
from experiments.speed import made_up
from experiments.speed.workloads.configs import WORKLOADS
from experiments.speed.workloads.steps import only_on
from lengthxfer import console
from lengthxfer.ops import attention, splash
from lengthxfer.tasks import TASKS
from lengthxfer.training.logs import read_metrics

STEPS = 6
_RANDOM_VECTORS = {"model.vectors": "random"}
# A check's name, its largest relative difference or why it was skipped, and its tolerance.
Check = tuple[str, float | str, float]


def small_runs(corpus: Path) -> dict[str, Row]:
    narrow = _RANDOM_VECTORS | {"model.embedding_size": 32}
    letranets = paper_recipe("mov_en") | {"train.folds": 1, "model.stepwise_pretraining": False}
    bert = {"config": "pretrain_small_bert", "data.name": str(corpus), "data.held_out_rows": 16}
    return {
        "LeTraNets": letranets | narrow | {"model.filters": 16, "data.direction": "short_to_long"},
        "encoder-LSTM": {"config": "imdb", "data.max_length": 64} | narrow,
        "BERT": bert | {"model.layers": 2, "train.long_share": 0.0, "train.schedule": "constant"},
    }


def training_checks(runs: dict[str, Row], folder: Path) -> Iterator[Check]:
    """Compares the losses of short runs of whole tasks."""
    device, numbers = jax.devices()[0], itertools.count()

    def losses(row: Row, on: Any = device, steps: tuple[int, ...] = (STEPS,)) -> list[float]:
        workdir = epath.Path(folder / str(next(numbers)))
        for limit in steps:
            config = make_config(row | {"train.steps": limit})
            with only_on(on):
                TASKS[config.task].run(config, workdir)
        lines = read_metrics(workdir / "fold_0" if config.task == "transfer" else workdir)
        return [line["loss"] for line in lines]

    for name, row in runs.items():
        usual, gap = losses(row), "skipped: this is the CPU"
        if device.platform != "cpu":
            gap = _difference(usual, losses(row, on=jax.devices("cpu")[0]))
        yield f"{name}: against the CPU", gap, 1e-3
        resumed = losses(row, steps=(STEPS // 2, STEPS))
        yield f"{name}: resumed", _difference(resumed, usual), 1e-3
        halved = losses(row | {"train.dtype": "bfloat16", "train.remat": True})
        yield f"{name}: bfloat16 and remat", _difference(halved, usual), 5e-2


def attention_checks() -> Iterator[Check]:
    """Compares the fused kernels with the definition, in values and gradients."""
    lengths = jnp.array([[255], [190], [33], [1]])
    padded = jnp.arange(255) < lengths
    packed = padded * (1 + jnp.arange(255) // 100)
    cases = {"padded": (20, padded, None), "packed": (64, packed, None), "local": (64, packed, 32)}
    for name, (size, mask, window) in cases.items():
        inputs = jax.random.normal(jax.random.key(0), (3, 4, 255, 10, size), jnp.bfloat16)
        has_splash = jax.default_backend() == "tpu" and splash.suits(inputs[0])
        gap: float | str = "skipped: this device has no kernel for it"
        if has_splash or (attention.has_fused_kernel(inputs[0]) and not window):
            cpu = jax.devices("cpu")[0]
            found = _attended(inputs, mask, window)
            gap = _difference(found, _attended(*jax.device_put((inputs, mask), cpu), window))
        yield f"Fused attention, {name}", gap, 5e-2


@functools.partial(jax.jit, static_argnums=2)
def _attended(inputs: jax.Array, mask: jax.Array, window: int | None) -> jax.Array:
    is_token = mask.astype(bool)[..., None, None]
    context, backward = jax.vjp(lambda *x: attention.attend(*x, mask, window=window), *inputs)
    return (jnp.stack([context, *backward(inputs[2] * is_token)]) * is_token).astype(jnp.float32)


def timed_rows(corpus: Path) -> dict[str, Row]:
    """Returns the benchmark's configs. Pretraining takes bfloat16, and larger batches on a chip."""
    rows = {name: WORKLOADS[name][0] | _RANDOM_VECTORS for name in ("long_to_short", "prediction")}
    rows["encoder_lstm"] = WORKLOADS["encoder_lstm"][0] | _RANDOM_VECTORS
    bert = {"data.name": str(corpus), "train.dtype": "bfloat16", "train.batch_size": 256}
    if jax.default_backend() == "cpu":  # Most have no bfloat16 arithmetic, and crawl.
        bert |= {"train.batch_size": 1, "model.layers": 1}
    return rows | {"pretraining": WORKLOADS["pretraining"][0] | bert}


def _difference(found: Any, expected: Any) -> float:
    return float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", action="store_true", help="accept a CPU as the device")
    parser.add_argument("--store", metavar="MACHINE", help="write results/accelerator.MACHINE.md")
    options = parser.parse_args()
    console.keep_freed_memory()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.
    if jax.default_backend() == "cpu" and not options.cpu:
        sys.exit("JAX finds only a CPU. Install the cuda, cuda12 or tpu extra, or pass --cpu.")
    from experiments.speed.workloads.report import measure, print_report  # It needs PyTorch.

    started, has_failed, table = time.monotonic(), False, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(LENGTHXFER_DATA=name, LENGTHXFER_CACHE=str(folder / "cache"))
        made_up.write_data(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
        checks = training_checks(small_runs(folder / "corpus"), folder / "runs")
        for check, gap, tolerance in itertools.chain(checks, attention_checks()):
            print(f"{check}: {gap}", file=sys.stderr)
            if isinstance(gap, str):
                table.append([check, "", "", gap])
                continue
            has_failed |= not gap <= tolerance
            verdict = "passed" if gap <= tolerance else "FAILED"
            table.append([check, f"{gap:.1e}", f"{tolerance:.0e}", verdict])
        print_table(["Check", "Relative difference", "Tolerance", "Result"], table)
        scale = 0.25 if jax.default_backend() == "cpu" else 1
        print_report(measure(timed_rows(folder / "corpus"), scale))
    print(f"It took {(time.monotonic() - started) / 60:.1f} minutes.")
    if name := options.store:
        results.write(f"accelerator.{name}", f"python -m experiments.accelerator --store {name}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
