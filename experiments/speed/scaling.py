"""Time and peak memory at ten times the texts, and at ten times their length.

python experiments/scaling.py

The texts are runs of words from IMDb's training reviews. Training is one epoch of the whole
LeTraNets step, through the `lengthxfer` command, and prediction reads the same file.
"""

import csv
import itertools
import os
import tempfile
from pathlib import Path

from cells import Table, print_table
from own_texts import command

from lengthxfer.data.text_sets import TEXT_SETS

SIZES = [(1000, 100), (10_000, 100), (1000, 1000)]  # Texts, and words in each.
SETTINGS = {"train.epochs": 1, "model.stepwise_pretraining": False}


def measure(count: int, length: int) -> dict[str, float]:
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
        flags = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
        costs = {
            "train": command("train", table, "--out", model, "--direction=long-to-short", *flags),
            "predict": command("predict", model, table, "--out", os.devnull),
        }
    return {f"{job} {name}": x for job, cost in costs.items() for name, x in cost.items()}


def main() -> None:
    table = Table("scaling")
    cells = {size: table.cell(measure, *size) for size in SIZES}
    rows = [[*size, *cell.values()] for size, cell in cells.items()]
    print_table(["Texts", "Words in each", *cells[SIZES[0]]], rows)


if __name__ == "__main__":
    main()
