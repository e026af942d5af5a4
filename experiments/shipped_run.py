"""configs/mov_ko.py as shipped: five folds, with their time and memory. Run nothing beside it.

python experiments/shipped_run.py
"""

from cells import Table, cost, print_table, run


def measure(name: str) -> dict[str, float]:
    results, folder = run(name, {})
    return {
        "accuracy": results["accuracy"],
        "spread": results["spread"]["accuracy"],
        "auc": results["auc"],
        "constant": results["constant"]["accuracy"],
        "called_positive": sum(fold["predicted_shares"][1] for fold in results["folds"]) / 5,
        **cost(folder),
    }


if __name__ == "__main__":
    cell = Table("shipped_run").cell(measure, "mov_ko")
    print_table(list(cell), [list(cell.values())])
