"""Time and peak memory at ten times the texts, and at ten times their length.

python -m experiments.speed.scaling

The texts are runs of words from IMDb's training reviews. The `lengthxfer` command trains the `fast`
preset on them, and then predicts the same file.
"""

import csv
import itertools
import os
import tempfile
from pathlib import Path

from experiments.common import script
from experiments.common.costs import command_cost, format_seconds
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.data.named_sets import TEXT_SETS

SIZES = [(1000, 100), (10_000, 100), (1000, 1000)]  # Texts, and words in each.


@cached("scaling")
def measure(count: int, length: int) -> dict[str, float]:
    """Trains and predicts."""
    imdb = TEXT_SETS["imdb"].variants["full"]
    reviews = list(imdb.read(imdb.file.locate(), "train"))
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "texts.csv"), Path(folder, "model")
        with table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["text", "label"])
            for label in "neg", "pos":
                words = (word for text, x in reviews if x == label for word in text.split())
                for _ in range(count // 2):
                    writer.writerow([" ".join(itertools.islice(words, length)), label])
        flags = ["--direction=long_to_short"]
        costs = {
            "train": command_cost("lengthxfer.cli", "train", table, "--out", model, *flags),
            "predict": command_cost("lengthxfer.cli", "predict", model, table, "--out", os.devnull),
        }
    return {f"{job} {name}": x for job, cost in costs.items() for name, x in cost.items()}


def main() -> None:
    script.parser().parse_args()
    rows = []
    for count, length in SIZES:
        x = measure(count, length)
        training = f"{format_seconds(x['train seconds'])}, {x['train peak_gigabytes']:.1f} GB"
        prediction = f"{format_seconds(x['predict seconds'])}, {x['predict peak_gigabytes']:.2f} GB"
        rows.append([f"{count:,}", f"{length:,}", training, prediction])
    print_table(["Texts", "Words in each", "Training", "Prediction"], rows)


if __name__ == "__main__":
    script.start(main)
