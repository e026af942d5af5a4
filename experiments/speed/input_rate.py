"""How many pretraining tokens one host core builds in a second, and whether a step would wait.

python -m experiments.speed.input_rate

The rows are masked pairs from the books, whose tokens are in the page cache. The clock is the
thread's CPU time, and a figure is the median of five turns. The waiting share is that of the
training loop itself, with a sleep of 12 ms in place of the step.
"""

import statistics
import tempfile
import time
from typing import Any

import flax.linen as nn
import jax
from etils import epath
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.speed.workloads.pretraining import BertPretraining
from lengthxfer.config import resolved
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.methods.masked_lm import PRETRAINING
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import LoopSettings, Run, train
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.step import Trainer

ROWS = (16, 256)
TURNS, BATCHES = 5, 200
STEP_SECONDS = 0.012


@cached("input_rate")
def measure(config: ConfigDict) -> dict[str, Any]:
    """Times the config's batches, in milliseconds."""
    pairs, rows, turns = BertPretraining(config).pairs, config.train.batch_size, []
    for turn in range(TURNS):
        started = time.thread_time()
        for step in range(turn * BATCHES, (turn + 1) * BATCHES):
            pairs.batch(step, rows, 1, range(1))
        turns.append(1000 * (time.thread_time() - started) / BATCHES)
    return {"milliseconds": turns, "waiting_share": _waiting_share(config, pairs)}


def _waiting_share(config: ConfigDict, pairs: MaskedPairs) -> float:
    trainer = Trainer(
        nn.Dense(1), [PRETRAINING], [make_optimizer(resolved(config).train, 1)], Devices.first()
    )
    metrics = dict.fromkeys(("loss", "tokens", "flops"), jax.numpy.ones(()))
    trainer.step_fns = [lambda state, batch: time.sleep(STEP_SECONDS) or (state, metrics)]
    with tempfile.TemporaryDirectory() as folder:
        run = Run(
            title="Stand-in",
            folder=epath.Path(folder),
            settings=LoopSettings.of(config.train),
            params={"weight": jax.numpy.ones(1)},
            key=jax.random.key(0),
            batch=lambda stage, step: pairs.batch(step, config.train.batch_size, 1, range(1)),
            validate=lambda params, head: {},
            validate_every=TURNS * BATCHES,
            max_steps=[TURNS * BATCHES],
            patience=None,
        )
        return train(trainer, run)[1].work.rates()["input_wait_share"]


def main() -> None:
    script.parser().parse_args()
    table = []
    for rows in ROWS:
        config = make_config({"config": "pretrain_small_bert", "train.batch_size": rows})
        found, length = measure(config), config.data.length
        cost = statistics.median(found["milliseconds"])
        rate, waiting = f"{rows * length / cost / 1e3:.1f}", f"{found['waiting_share']:.1%}"
        table.append([f"{rows} rows of {length}", f"{cost:.2f}", rate, waiting])
    print_table(["A host's batch", "Milliseconds", "Tokens a second, millions", "Waiting"], table)


if __name__ == "__main__":
    script.start(main)
