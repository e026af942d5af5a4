"""Both presets on a domain that played no part in their design, through the `lengthxfer` command.

python -m experiments.presets.titles

They train on the titles of 1,600 Kindle reviews, with the texts of 1,600 of the longest other
reviews as the unlabelled pool, and are scored on 300 more of those. Run nothing beside it.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas
from ml_collections import ConfigDict

import lengthxfer
from experiments.common import script
from experiments.common.configs import TFIDF, make_config
from experiments.common.costs import command_cost, in_minutes
from experiments.common.store import stored
from experiments.common.tables import print_table
from lengthxfer.data.text_sets import TEXT_SETS
from lengthxfer.fitting.presets import preset_config
from lengthxfer.methods.baselines.linear import tfidf_classifier

LABELLED, UNLABELLED, SCORED = 1600, 1600, 300


def reviews() -> list[pandas.DataFrame]:
    """Returns the labelled, unlabelled and scored reviews. The label is 1 for five stars."""
    table = pandas.read_csv(TEXT_SETS["kindle"].variants["2014_sample"].file.locate()).dropna()
    table["label"] = (table.overall == 5).astype(int)
    order = np.argsort(-table.reviewText.str.len(), kind="stable")
    longest, others = (
        table.iloc[part].sample(frac=1, random_state=0)
        for part in np.split(order, [UNLABELLED + SCORED])
    )
    return [others[:LABELLED], longest[:UNLABELLED], longest[UNLABELLED:]]


@stored("titles")
def train_and_score(config: ConfigDict, preset: str) -> dict[str, float]:
    """Trains with an empty cache. `config` is the one that the command makes of the preset."""
    labelled, pool, scored = reviews()
    with tempfile.TemporaryDirectory() as folder:
        titles, texts, model = (Path(folder, x) for x in ("titles.csv", "pool.csv", "model"))
        layout = {"index": False, "quoting": csv.QUOTE_ALL}
        labelled[["summary", "label"]].to_csv(titles, header=["text", "label"], **layout)
        pool[["reviewText"]].to_csv(texts, header=["text"], **layout)
        arguments = titles, "--unlabeled", texts, "--preset", preset, "--out", model
        cost = command_cost("lengthxfer.cli", "train", *arguments, cache=folder)
        predicted = lengthxfer.load(model).predict(scored.reviewText.tolist())
    return {"accuracy": np.mean(predicted.astype(int) == scored.label)} | in_minutes(cost)


@stored("titles_baselines")
def baselines(tfidf_config: ConfigDict) -> dict[str, float]:
    """Scores TF-IDF and the best constant prediction, and measures the texts' lengths."""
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
    script.parser().parse_args()
    simple = baselines(make_config(TFIDF))
    best, fast = (train_and_score(preset_config(x, None, {}), x) for x in ("best", "fast"))
    print_table(
        ["`best`", "`fast`", "TF-IDF", "Constant answer"],
        [[best["accuracy"], fast["accuracy"], simple["tfidf"], simple["constant"]]],
    )
    for name, x in ("best", best), ("fast", fast):
        print(f"`{name}` trains in {x['minutes']:.1f} minutes and {x['peak_gigabytes']:.1f} GB.")
    title, review = simple["words in a title"], simple["words in a review"]
    print(f"A title has {title:.0f} words, and an unlabelled review {review:.0f}.")


if __name__ == "__main__":
    script.start(main)
