"""configs/mov_ko.py as shipped: five folds, with their time and memory. Run nothing beside it.

python -m experiments.speed.shipped_run
"""

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.costs import run_cost
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.flags import load_config

BASE = "mov_ko"


@cached("shipped_run")
def measure(config: ConfigDict) -> dict[str, float]:
    _, cost = run_cost(BASE, config)
    return cost


def main() -> None:
    script.parser().parse_args()
    cost = measure(load_config(BASE))
    row = [f"{cost[name]:.1f}" for name in ("minutes", "peak_gigabytes")]
    print_table(["Minutes", "Peak GB"], [row])


if __name__ == "__main__":
    script.start(main)
