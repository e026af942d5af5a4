"""Table 5: across both domain and length, between film and restaurant reviews.

python -m experiments.transfer_paper.table5
"""

from experiments.common import script
from experiments.common.tables import keep_table, lead, mean, mean_and_spread, percent, print_table
from experiments.common.training import Sweep
from experiments.transfer_paper.paper import DIRECTIONS, Task

PUBLISHED = {
    "TF-IDF": (),
    "CNN": (0.755, 0.620, 0.755, 0.728),
    "NeuSCL+CNN": (0.710, 0.638, 0.695, 0.585),
    "LeTraNets": (0.828, 0.745, 0.790, 0.785),
}
PAIRS = {"M>R": ("mov_en", "res_en"), "R>M": ("res_en", "mov_en")}


def rows_of(system: str) -> list[dict]:
    return [
        Task(source, direction).row(system, {"data.target": target})
        for direction in DIRECTIONS
        for source, target in PAIRS.values()
    ]


def main() -> None:
    sweep = Sweep(row for system in PUBLISHED for row in rows_of(system))
    constant = [percent(sweep[row]["constant"]["accuracy"]) for row in rows_of("CNN")]
    runs = {system: [sweep.folds(row) for row in rows_of(system)] for system in PUBLISHED}
    rows = [["Constant answer", *constant, ""]]
    for system, published in PUBLISHED.items():
        cells = [mean_and_spread(folds) for folds in runs[system]]
        if published:
            cells = [f"{x} ({percent(y)})" for x, y in zip(cells, published, strict=True)]
        rows.append([system, *cells, "" if system == "CNN" else lead(runs[system], runs["CNN"])])
    titles = [f"{way}, {pair}" for way in DIRECTIONS.values() for pair in PAIRS]
    print_table(["", *titles, "Lead over CNN"], rows)
    aucs = [[system, *(mean(folds, "auc") for folds in each)] for system, each in runs.items()]
    keep_table("AUC", ["", *titles], aucs)


if __name__ == "__main__":
    script.start(main)
