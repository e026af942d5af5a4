"""How many pretraining tokens one host core builds in a second.

python -m experiments.speed.input_rate

The rows are masked pairs from the books, whose tokens are in the page cache. The clock is the
thread's CPU time, and a figure is the median of five turns.
"""

import statistics
import time

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.store import stored
from experiments.common.tables import print_table
from experiments.speed.workloads.pretraining import SmallBert

ROWS = (16, 256)
TURNS, BATCHES = 5, 200


@stored("input_rate")
def measure(config: ConfigDict) -> dict[str, list[float]]:
    """Times the config's batches, in milliseconds."""
    pairs, rows, turns = SmallBert(config).pairs, config.train.batch_size, []
    for turn in range(TURNS):
        started = time.thread_time()
        for step in range(turn * BATCHES, (turn + 1) * BATCHES):
            pairs.batch(step, rows, 1, range(1))
        turns.append(1000 * (time.thread_time() - started) / BATCHES)
    return {"milliseconds": turns}


def main() -> None:
    script.parser().parse_args()
    table = []
    for rows in ROWS:
        config = make_config({"config": "pretrain_small_bert", "train.batch_size": rows})
        cost, length = statistics.median(measure(config)["milliseconds"]), config.data.length
        table.append(
            [f"{rows} rows of {length}", f"{cost:.2f}", f"{rows * length / cost / 1e3:.1f}"]
        )
    print_table(["A host's batch", "Milliseconds", "Tokens a second, millions"], table)


if __name__ == "__main__":
    script.start(main)
