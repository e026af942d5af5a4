"""Time and peak memory of the `lengthxfer` command on real reviews. Run nothing beside it.

python experiments/own_texts.py
"""

import csv
import itertools
import os
import sys
from pathlib import Path

from cells import Table, measured, print_table

from lengthxfer.data.benchmark import REVIEW_SETS

SETS = ("mov_en", "mov_ko")


def command(*arguments: object) -> dict[str, float]:
    cost = measured([sys.executable, "-m", "lengthxfer.cli", *map(str, arguments)])
    return {"seconds": cost["minutes"] * 60, "peak_gigabytes": cost["peak_gigabytes"]}


def texts(name: str, split: str) -> list[str]:
    lines = REVIEW_SETS[name].locate_files()[split].read_text("utf-8").split("\n")
    return [line.split("\t\t")[0] for line in lines if line]


def measure(name: str, job: str, size: int, folder: Path) -> dict[str, float]:
    files, model, table = REVIEW_SETS[name].locate_files(), folder / name, folder / "texts.csv"
    if job == "train" or not model.exists():
        arguments = files["short_train"], "--unlabeled", files["long_train"], "--out", model
        cost = command("train", *arguments, "--overwrite")
        if job == "train":
            return cost
    if job == "rows":
        rows = itertools.islice(itertools.cycle(texts(name, "short_unlabeled")), size)
    else:
        words = itertools.cycle(" ".join(texts(name, "long_train")).split())
        rows = iter([" ".join(itertools.islice(words, size))])
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([("id", "text")], enumerate(rows)))
    arguments = "predict", model, table, "--out", os.devnull
    if size <= 100_000:
        command(*arguments)  # Warms the caches, for the larger size too.
    runs = [command(*arguments) for _ in range(5 if size == 1 else 1)]
    return sorted(runs, key=lambda cost: cost["seconds"])[len(runs) // 2]


def main() -> None:
    jobs = {
        "train on 1,600 short texts": ("train", 1600),
        "predict 1 short text": ("rows", 1),
        "predict 20,000 short texts": ("rows", 20_000),
        "predict 200,000 short texts": ("rows", 200_000),
        "predict 1 text of 100,000 words": ("words", 100_000),
        "predict 1 text of 1,000,000 words": ("words", 1_000_000),
    }
    table, rows, folder = Table("own_texts"), [], Path("runs/own_texts")
    folder.mkdir(parents=True, exist_ok=True)
    for title, job in jobs.items():
        cells = [table.cell(lambda *x: measure(*x, folder), name, *job) for name in SETS]
        rows.append([title, *("{:.1f} s, {:.2f} GB".format(*x.values()) for x in cells)])
    print_table(["", "English", "Korean"], rows)


if __name__ == "__main__":
    main()
