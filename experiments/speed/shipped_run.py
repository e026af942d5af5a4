"""configs/mov_ko.py as shipped: five folds, with their time and memory. Run nothing beside it.

python experiments/shipped_run.py
"""

from cells import Table, cost, print_table, run


def measure(name: str) -> dict[str, float]:
    return cost(run(name, {})[1])


if __name__ == "__main__":
    cell = Table("shipped_run").cell(measure, "mov_ko")
    print_table(list(cell), [list(cell.values())])
