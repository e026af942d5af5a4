"""The `*_best` configs of 20 Newsgroups and Stack Overflow, beside the linear baselines.

python -m experiments.encoder_paper.ensemble
"""

from experiments.common import script
from experiments.common.configs import Row
from experiments.common.tables import keep_table, lead, percent, print_table
from experiments.common.training import Sweep
from experiments.encoder_paper.paper import SETS, set_row, tfidf_accuracy

NAMES = "newsgroups", "stackoverflow"


def rows(name: str) -> tuple[Row, Row]:
    return {"config": f"{name}_best"}, {"config": name, "model.name": "nbsvm"} | set_row(name)


def main() -> None:
    sweep, table, times = Sweep([row for name in NAMES for row in rows(name)]), [], []
    for name in NAMES:
        ours, nbsvm = (sweep[row] for row in rows(name))
        scores = ours["constant"]["accuracy"], tfidf_accuracy(nbsvm), nbsvm["accuracy"]
        gain = lead([ours["folds"]], [nbsvm["folds"]])
        table.append([SETS[name], *map(percent, (*scores, ours["accuracy"])), gain])
        times.append([SETS[name], ours["wall_seconds"]])
    print_table(["", "Constant answer", "TF-IDF", "NB-SVM", "Ensemble", "Lead over NB-SVM"], table)
    keep_table("The ensemble's time, less what the cache held", ["", "Seconds"], times)


if __name__ == "__main__":
    script.start(main)
