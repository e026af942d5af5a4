"""Checks the first device that JAX finds, and times it beside PyTorch. It needs no network.

    pip install -e '.[benchmark,cuda]'
    python -m experiments.accelerator

All texts are random ones. The exit status is 1 if a check fails. A check that would only
compare the CPU with itself is skipped.
"""

import argparse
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

from experiments.common.configs import Row, make_config, paper_recipe
from experiments.common.tables import print_table
from experiments.speed import made_up
from experiments.speed.workloads.configs import WORKLOADS
from experiments.speed.workloads.report import measure, print_report
from experiments.speed.workloads.steps import only_on
from lengthxfer import console
from lengthxfer.ops import attention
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
        print(f"Checking {name}", file=sys.stderr)
        usual, gap = losses(row), "skipped: this is the CPU"
        if device.platform != "cpu":
            gap = _difference(usual, losses(row, on=jax.devices("cpu")[0]))
        yield f"{name}: against the CPU", gap, 1e-3
        resumed = losses(row, steps=(STEPS // 2, STEPS))
        yield f"{name}: resumed", _difference(resumed, usual), 1e-3
        halved = losses(row | {"train.dtype": "bfloat16", "train.remat": True})
        yield f"{name}: bfloat16 and remat", _difference(halved, usual), 5e-2


def attention_check() -> Check:
    """Compares cuDNN's kernel with the definition in values and gradients, on heads of 20."""
    query, key, value = jax.random.normal(jax.random.key(0), (3, 4, 127, 10, 20), jnp.bfloat16)
    mask = jnp.arange(127) < jnp.array([[127], [90], [33], [1]])
    if not attention.has_fused_kernel(query):
        return "Fused attention", "skipped: it needs an NVIDIA GPU from Ampere on", 5e-2

    def outputs(form: Any) -> np.ndarray:
        context, backward = jax.vjp(lambda *inputs: form(*inputs, mask), query, key, value)
        return np.asarray(jnp.stack([context, *backward(value)]), np.float32)

    fused = outputs(lambda *inputs: attention.fused(*inputs, implementation="cudnn"))
    return "Fused attention", _difference(fused, outputs(attention.all_at_once)), 5e-2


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
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    console.keep_freed_memory()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.
    started, has_failed, table = time.monotonic(), False, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(LENGTHXFER_DATA=name, LENGTHXFER_CACHE=str(folder / "cache"))
        made_up.write_data(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
        checks = training_checks(small_runs(folder / "corpus"), folder / "runs")
        for check, gap, tolerance in [*checks, attention_check()]:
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
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
