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

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.costs import command_cost, format_seconds
from experiments.common.store import stored
from experiments.common.tables import print_table
from lengthxfer.data.text_sets import TEXT_SETS
from lengthxfer.fitting.presets import preset_config

SIZES = [(1000, 100), (10_000, 100), (1000, 1000)]  # Texts, and words in each.


@stored("scaling")
def measure(config: ConfigDict, count: int, length: int) -> dict[str, float]:
    """Trains and predicts. `config` is the one that the command starts from."""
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
        flags = [f"--direction={config.data.direction}"]
        costs = {
            "train": command_cost("lengthxfer.cli", "train", table, "--out", model, *flags),
            "predict": command_cost("lengthxfer.cli", "predict", model, table, "--out", os.devnull),
        }
    return {f"{job} {name}": x for job, cost in costs.items() for name, x in cost.items()}


def main() -> None:
    script.parser().parse_args()
    config, rows = preset_config("fast", "long_to_short", {}), []
    for count, length in SIZES:
        x = measure(config, count, length)
        training = f"{format_seconds(x['train seconds'])}, {x['train peak_gigabytes']:.1f} GB"
        prediction = f"{format_seconds(x['predict seconds'])}, {x['predict peak_gigabytes']:.2f} GB"
        rows.append([f"{count:,}", f"{length:,}", training, prediction])
    print_table(["Texts", "Words in each", "Training", "Prediction"], rows)


if __name__ == "__main__":
    script.start(main)
