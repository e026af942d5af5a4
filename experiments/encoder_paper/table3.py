"""Table 3 and Figure 7: fine-tuning BERT with and without the encoder. It is meant for a GPU.

python -m experiments.encoder_paper.table3

Each small model runs at two learning rates, and keeps the one that validates better.
"""

from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import Row, make_config
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import (
    keep_table,
    lead_over_seeds,
    mean,
    mean_and_spread,
    percent,
    print_table,
)
from experiments.common.training import Sweep, workdir
from experiments.encoder_paper.paper import (
    DOUBLE,
    ENCODER,
    PLAIN,
    PRETRAININGS,
    SAME,
    SAME_HEAD,
    SEEDS,
    SETS,
    SMALL_BERT_TRAINING,
    set_row,
    tfidf_accuracy,
)
from lengthxfer.training.progress import ACCURACY

Runs = dict[str, list[dict[str, Any]]]  # The cells of each system's seeds.


class Setting(NamedTuple):
    name: str
    length: int
    published: dict[str, float]

    @property
    def title(self) -> str:
        return f"{SETS[self.name]} at {self.length}"

    @property
    def row(self) -> dict[str, Any]:
        row = {"config": "finetune_small_bert", "data.max_length": self.length}
        row |= {"train.dtype": "auto", "train.batch_size": 32, "model.linear_probe": False}
        return row | set_row(self.name) | SCALES[self.name]


BASE = "Base BERT"
RANDOM, RANDOM_DOUBLE = "Small BERT, not pretrained", "Same positions, not pretrained"
SETTINGS = [
    Setting("imdb", 512, {BASE: 84.98, PLAIN: 78.16, SAME: 76.26, DOUBLE: 76.26}),
    Setting("stackoverflow", 128, {BASE: 10.49, PLAIN: 10.59, SAME: 25.20, DOUBLE: 25.20}),
    Setting("stackoverflow", 512, {BASE: 81.08, PLAIN: 19.61, SAME: 27.65, DOUBLE: 27.65}),
]
SCALES = {  # A tenth of the training texts validates.
    "imdb": {"data.train_texts": 11_112, "data.test_texts": 5000, "train.epochs": 2},
    "stackoverflow": {"train.epochs": 4},
}
RATES = 2e-4, 1e-3
COMPARISONS = {
    "The encoder, on the same tokens": (SAME, PLAIN),
    "The encoder, on the same positions": (DOUBLE, PLAIN),
    "The encoder's head alone": (SAME_HEAD, PLAIN),
    "Pretraining, without the encoder": (PLAIN, RANDOM),
    "Pretraining, with it": (DOUBLE, RANDOM_DOUBLE),
}


def base_row(setting: Setting) -> Row:
    row = setting.row | {"model.pretrained": "google-bert/bert-base-uncased"}
    row |= {"data.train_texts": 2223, "data.test_texts": 1000, "train.epochs": 1}
    return row | {"train.learning_rate": 3e-5, "train.batch_size": 8, "model.dropout": 0.0}


def small_rows(setting: Setting, rate: float, seed: int) -> dict[str, Row]:
    folders = {title: str(workdir(make_config(row))) for title, row in PRETRAININGS.items()}
    random, double = (
        {"model.tokenizer": folders[PLAIN]},
        {"data.max_length": 2 * setting.length + 4},
    )
    systems = {
        PLAIN: {"model.pretrained": folders[PLAIN]},
        SAME_HEAD: {"model.pretrained": folders[SAME_HEAD]},
        SAME: {"model.pretrained": folders[ENCODER]},
        DOUBLE: {"model.pretrained": folders[ENCODER]} | double,
        RANDOM: random,
        RANDOM_DOUBLE: random | double | {"model.conv_pool_layers": 1},
    }
    shared = setting.row | SMALL_BERT_TRAINING | {"train.learning_rate": rate, "seed": seed}
    return {system: shared | own for system, own in systems.items()}


def pretrainings_of(config: ConfigDict) -> list[ConfigDict]:
    """Returns the pretrainings whose weights or tokeniser a fine-tuning reads."""
    sources = config.model.pretrained, config.model.tokenizer
    return [x for x in map(make_config, PRETRAININGS.values()) if str(workdir(x)) in sources]


def best_runs(sweep: Sweep, setting: Setting) -> Runs:
    grid = [[small_rows(setting, rate, seed) for seed in SEEDS] for rate in RATES]
    runs = {BASE: [sweep[base_row(setting)]]}
    for system in grid[0][0]:
        by_rate = ([sweep[rows[system]] for rows in seeds] for seeds in grid)
        runs[system] = max(by_rate, key=lambda cells: mean(cells, ACCURACY))
    return runs


def print_scores(found: list[Runs]) -> None:
    def score(system: str, setting: Setting, runs: Runs) -> str:
        theirs = f" ({setting.published[system]:.2f})" if system in setting.published else ""
        return mean_and_spread(runs[system]) + theirs

    titles = [setting.title for setting in SETTINGS]
    rows = [
        ["Constant answer", *(percent(x[PLAIN][0]["constant"]["accuracy"]) for x in found)],
        ["TF-IDF", *(percent(tfidf_accuracy(x[PLAIN][0])) for x in found)],
        *([each, *map(score, [each] * len(found), SETTINGS, found)] for each in found[0]),
        ["TF-IDF on base BERT's texts", *(percent(tfidf_accuracy(x[BASE][0])) for x in found)],
    ]
    print_table(["Accuracy", *titles], rows)
    rows = [
        [title, *(lead_over_seeds(runs[this], runs[that]) for runs in found)]
        for title, (this, that) in COMPARISONS.items()
    ]
    print_table(["The gain from", *titles], rows)
    rows = [
        [each, *(f"{x[each][0]['config']['train']['learning_rate']:g}" for x in found)]
        for each in found[0]
    ]
    keep_table("The learning rates", ["", *titles], rows)


def print_by_cut(found: list[Runs]) -> None:
    def among(chosen: np.ndarray, cells: list[dict]) -> list[dict]:
        errors = (np.array(list(cell["folds"][0]["errors"])) for cell in cells)
        return [{"accuracy": np.mean(each[chosen] == "0")} for each in errors]

    rows = []
    for setting, runs in zip(SETTINGS, found, strict=True):
        is_cut = np.array(list(runs[PLAIN][0]["scored_cut"])) == "1"
        for title, chosen in ("whole", ~is_cut), ("cut", is_cut):
            if count := chosen.sum():
                plain, *others = (among(chosen, runs[x]) for x in (PLAIN, SAME, DOUBLE))
                leads = (lead_over_seeds(each, plain) for each in others)
                rows.append([f"{setting.title}, {title}", count, percent(mean(plain)), *leads])
    print_table(["As small BERT reads them", "Texts", PLAIN, SAME, DOUBLE], rows)


def plot_scores(found: list[Runs]) -> None:
    colours = {BASE: GREY, PLAIN: BLUE, SAME: GREEN, DOUBLE: ORANGE}
    numbers = []
    figure, panels = new_figure(columns=len(SETTINGS), sharex=True, sharey=True)
    for axes, setting, runs in zip(panels, SETTINGS, found, strict=True):
        scores = [100 * mean(runs[system]) for system in colours]
        numbers.append([setting.title, *scores])
        bars = axes.barh(list(colours), scores, color=list(colours.values()))
        axes.bar_label(bars, fmt="%.1f", padding=-28, color="white")
        axes.set(title=setting.title, xlabel="Accuracy, %")
    panels[0].invert_yaxis()
    save(figure, "bert_accuracy", ["Accuracy", *colours], numbers)


def main() -> None:
    grid = (small_rows(x, rate, seed) for seed in SEEDS for x in SETTINGS for rate in RATES)
    rows = [*(row for rows in grid for row in rows.values()), *map(base_row, SETTINGS)]
    sweep = Sweep(rows, pretrainings_of, fixed=["seed", "train.learning_rate"])
    found = [best_runs(sweep, setting) for setting in SETTINGS]
    print_scores(found)
    print_by_cut(found)
    plot_scores(found)


if __name__ == "__main__":
    script.start(main)
