"""Time, peak memory and size of both presets through the command. Run nothing beside it.

python -m experiments.speed.presets
"""

import csv
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterable
from pathlib import Path

from experiments.common import script
from experiments.common.costs import command_cost, format_seconds
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.data.named_sets import REVIEW_SETS

FOLDER = Path("runs/presets")
COLUMNS = [(preset, name) for preset in ("fast", "best") for name in ("mov_en", "mov_ko")]
TRAINING = "Train on 1,600 short and 1,600 unlabelled texts"
FIRST_ANSWER, SIZE = "An ONNX export's first answer", "The saved model"


def texts(name: str, split: str) -> list[str]:
    lines = REVIEW_SETS[name].locate_files()[split].read_text("utf-8").split("\n")
    return [line.split("\t\t")[0] for line in lines if line]


def predict(model: Path, rows: Iterable[str]) -> dict[str, float]:
    table = FOLDER / "texts.csv"
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([("id", "text")], enumerate(rows)))
    return command_cost("lengthxfer.cli", "predict", model, table, "--out", os.devnull)


def first_answer(export: Path) -> float:
    """Returns the seconds from starting Python to an export's first answer: the median of five."""
    command = [sys.executable, "-c", "from predict import predict; predict(['A fine film.'])"]
    return statistics.median(
        timeit.repeat(lambda: subprocess.run(command, cwd=export, check=True), number=1)
    )


@cached("preset_costs")
def measure(preset: str, name: str) -> dict[str, list[float]]:
    """Returns each job's seconds and gigabytes."""
    files, model = REVIEW_SETS[name].locate_files(), FOLDER / f"{preset}-{name}"
    inputs = files["short_train"], "--unlabeled", files["long_train"], "--preset", preset
    with tempfile.TemporaryDirectory() as empty:
        command = "lengthxfer.cli", "train", *inputs, "--out", model, "--overwrite"
        costs = {TRAINING: command_cost(*command, cache=empty)}
    short = texts(name, "short_unlabeled")
    predict(model, short[:1])  # Warms the caches.
    costs["Predict 1 short text"] = predict(model, short[:1])
    if preset == "fast":
        words = itertools.cycle(" ".join(texts(name, "long_train")).split())
        many, long = itertools.cycle(short), " ".join(itertools.islice(words, 1_000_000))
        costs["Predict 200,000 short texts"] = predict(model, itertools.islice(many, 200_000))
        costs["Predict 1 text of 1,000,000 words"] = predict(model, [long])
    export = model.with_suffix(".onnx")
    command_cost("lengthxfer.cli", "export", model, "--format=onnx", "--out", export, "--overwrite")
    return {job: list(cost.values()) for job, cost in costs.items()} | {
        FIRST_ANSWER: [first_answer(export)],
        SIZE: [sum(path.stat().st_size for path in model.iterdir()) / 1e6],
    }


def main() -> None:
    script.parser().parse_args()
    found = [measure(*x) for x in COLUMNS]

    def cell(job: str, values: list[float]) -> str:
        if job in (SIZE, FIRST_ANSWER):
            return f"{values[0]:.0f} MB" if job == SIZE else f"{values[0]:.2f} s"
        return f"{format_seconds(values[0])}, {values[1]:.1f} GB" if values else ""

    print_table(
        [
            "",
            *(f"`{x}`, {language}" for x in ("fast", "best") for language in ("English", "Korean")),
        ],
        [[job, *(cell(job, each.get(job, [])) for each in found)] for job in found[0]],
    )


if __name__ == "__main__":
    script.start(main)
