"""Both presets on a domain that played no part in their design, through the `lengthxfer` command.

python experiments/titles.py

They train on the titles of 1,600 Kindle reviews, with the texts of 1,600 of the longest other
reviews as the unlabelled pool, and are scored on 300 more of those. Run nothing beside it.
"""

import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas
from cells import Table, measured, print_table

import lengthxfer
from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.data.text_sets import TEXT_SETS

LABELLED, UNLABELLED, SCORED = 1600, 1600, 300


def reviews() -> list[pandas.DataFrame]:
    """The labelled, unlabelled and scored ones. The label says whether a review gave five stars."""
    table = pandas.read_csv(TEXT_SETS["kindle"].variants["2014_sample"].file.locate()).dropna()
    table["label"] = (table.overall == 5).astype(int)
    order = np.argsort(-table.reviewText.str.len(), kind="stable")
    longest, others = (
        table.iloc[part].sample(frac=1, random_state=0)
        for part in np.split(order, [UNLABELLED + SCORED])
    )
    return [others[:LABELLED], longest[:UNLABELLED], longest[UNLABELLED:]]


def preset(name: str) -> dict[str, float]:
    labelled, pool, scored = reviews()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LENGTHXFER_CACHE"] = folder  # Nothing is encoded or compiled yet.
        files = Path(folder, "titles.csv"), Path(folder, "pool.csv")
        tables = labelled[["summary", "label"]], pool[["reviewText"]]
        for file, table in zip(files, tables, strict=True):
            table.to_csv(
                file, header=["text", "label"][: table.shape[1]], index=False, quoting=csv.QUOTE_ALL
            )
        arguments = files[0], "--unlabeled", files[1], "--preset", name, "--out", f"{folder}/model"
        cost = measured([sys.executable, "-m", "lengthxfer.cli", "train", *map(str, arguments)])
        answers = lengthxfer.load(f"{folder}/model").predict(scored.reviewText.tolist())
    return {"accuracy": float(np.mean(answers.astype(int) == scored.label))} | cost


def yardsticks(_: str) -> dict[str, float]:
    labelled, pool, scored = reviews()
    tfidf = tfidf_classifier().fit(labelled.summary, labelled.label)
    return {
        "tfidf": tfidf.score(scored.reviewText, scored.label),
        "constant": scored.label.value_counts(normalize=True).max(),
        "words in a title": labelled.summary.str.split().str.len().mean(),
        "words in a review": pool.reviewText.str.split().str.len().mean(),
        "characters in the pool": float(pool.reviewText.str.len().sum()),
    }


def main() -> None:
    table = Table("titles")
    print_table(["", ""], table.cell(yardsticks, "yardsticks").items())
    rows = [[name, *table.cell(preset, name).values()] for name in ("best", "fast")]
    print_table(["Preset", "Accuracy", "Minutes to train", "Peak GB"], rows)


if __name__ == "__main__":
    main()
