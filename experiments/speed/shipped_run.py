"""Two configs as shipped, with an empty cache: their time and memory. Run nothing beside it.

python -m experiments.speed.shipped_run
"""

import tempfile

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.costs import run_cost
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.flags import load_config

CONFIGS = "mov_ko", "mov_en"


@cached("shipped_run")
def measure(config: ConfigDict, name: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        results, cost = run_cost(name, config, cache)
    return cost | {"accuracy": results["accuracy"]}


def main() -> None:
    script.parser().parse_args()
    rows = []
    for name in CONFIGS:
        found = measure(load_config(name), name)
        costs = (f"{found[key]:.1f}" for key in ("minutes", "peak_gigabytes"))
        rows.append([f"`{name}`", *costs, found["accuracy"]])
    print_table(["Config", "Minutes", "Peak GB", "Accuracy"], rows)


if __name__ == "__main__":
    script.start(main)
