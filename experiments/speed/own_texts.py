"""Time and peak memory of the `lengthxfer` command on real reviews. Run nothing beside it.

python -m experiments.speed.own_texts
"""

import csv
import functools
import itertools
import os
from pathlib import Path

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.costs import command_cost, format_seconds
from experiments.common.store import stored
from experiments.common.tables import print_table
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.fitting.presets import preset_config
from lengthxfer.keys import ENGLISH_VECTORS, MULTILINGUAL_VECTORS

FOLDER = Path("runs/own_texts")
VECTORS = {"mov_en": ENGLISH_VECTORS, "mov_ko": MULTILINGUAL_VECTORS}  # As the command chooses.
JOBS = {
    "Train on 1,600 short texts": ("train", 1600),
    "Predict 1 short text": ("rows", 1),
    "Predict 20,000 short texts": ("rows", 20_000),
    "Predict 200,000 short texts": ("rows", 200_000),
    "Predict 1 text of 100,000 words": ("words", 100_000),
    "Predict 1 text of 1,000,000 words": ("words", 1_000_000),
}


def texts(name: str, split: str) -> list[str]:
    lines = REVIEW_SETS[name].locate_files()[split].read_text("utf-8").split("\n")
    return [line.split("\t\t")[0] for line in lines if line]


@functools.cache
def train(name: str) -> dict[str, float]:
    """Trains a set's model, and returns the cost. A model from an earlier call may be stale."""
    files = REVIEW_SETS[name].locate_files()
    arguments = files["short_train"], "--unlabeled", files["long_train"], "--out", FOLDER / name
    return command_cost("lengthxfer.cli", "train", *arguments, "--overwrite")


@stored("own_texts")
def measure(config: ConfigDict, name: str, job: str, size: int) -> dict[str, float]:
    """Times one job. `config` is the one that the command starts from."""
    training_cost, table = train(name), FOLDER / "texts.csv"
    if job == "train":
        return training_cost
    if job == "rows":
        rows = itertools.islice(itertools.cycle(texts(name, "short_unlabeled")), size)
    else:
        words = itertools.cycle(" ".join(texts(name, "long_train")).split())
        rows = [" ".join(itertools.islice(words, size))]
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([("id", "text")], enumerate(rows)))
    command = "lengthxfer.cli", "predict", FOLDER / name, table, "--out", os.devnull
    if size <= 100_000:
        command_cost(*command)  # Warms the caches, for the larger size too.
    runs = [command_cost(*command) for _ in range(5 if size == 1 else 1)]
    return sorted(runs, key=lambda cost: cost["seconds"])[len(runs) // 2]


def main() -> None:
    script.parser().parse_args()
    rows = [[title] for title in JOBS]
    for name, vectors in VECTORS.items():
        config = preset_config("fast", None, {"model.vectors": vectors})
        for row, job in zip(rows, JOBS.values(), strict=True):
            cost = measure(config, name, *job)
            row.append(f"{format_seconds(cost['seconds'])}, {cost['peak_gigabytes']:.1f} GB")
    print_table(["", "English", "Korean"], rows)


if __name__ == "__main__":
    script.start(main)
