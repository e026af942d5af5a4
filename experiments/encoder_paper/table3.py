"""Table 3 and Figure 7: fine-tuning BERT with and without the encoder.

python -m experiments.encoder_paper.table3

The paper's scale, on an accelerator:
    --config.data.train_texts=none --config.data.test_texts=none --config.train.epochs=3
"""

from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import (
    accuracy_by_text,
    mean_and_spread,
    paired_lead,
    percent,
    print_table,
)
from experiments.common.training import Sweep, workdir
from experiments.encoder_paper.paper import (
    DOUBLE,
    PLAIN,
    SAME,
    SETS,
    SMALL_BERT_TRAINING,
    pretraining_config,
    set_row,
    tfidf_accuracy,
)


class Setting(NamedTuple):
    name: str
    length: int
    published: dict[str, float]

    @property
    def title(self) -> str:
        return f"{SETS[self.name]} at {self.length}"


BASE, CONTROL = "Base BERT", "With the encoder, not pretrained"
SETTINGS = [
    Setting("imdb", 512, {BASE: 84.98, PLAIN: 78.16, SAME: 76.26, DOUBLE: 76.26}),
    Setting("stackoverflow", 128, {BASE: 10.49, PLAIN: 10.59, SAME: 25.20, DOUBLE: 25.20}),
    Setting("stackoverflow", 512, {BASE: 81.08, PLAIN: 19.61, SAME: 27.65, DOUBLE: 27.65}),
]
SEEDED = SETTINGS[1]  # The quickest setting to repeat.
SEEDS = 3
PRETRAINING_STEPS = 1000  # As configs/pretrain_small_bert.py ships.
SMALL_SCALE = {
    "imdb": {"data.train_texts": 4000, "data.test_texts": 2000, "train.epochs": 1},
    "stackoverflow": {"data.test_texts": 1500, "train.epochs": 1},
}
# With no epoch, only the linear probe is fitted.
BASE_SCALE = {"data.train_texts": 300, "data.test_texts": 300, "train.epochs": 0}
BASE_TRAINING = {"train.learning_rate": 3e-5, "train.batch_size": 8, "model.dropout": 0.0}


def pretrainings() -> list[ConfigDict]:
    return [pretraining_config(layers, PRETRAINING_STEPS) for layers in (0, 1)]


def pretrainings_of(config: ConfigDict) -> list[ConfigDict]:
    """Returns the pretrainings whose weights or tokeniser a fine-tuning reads."""
    sources = config.model.pretrained, config.model.tokenizer
    return [each for each in pretrainings() if str(workdir(each)) in sources]


def rows_of(setting: Setting) -> dict[str, dict]:
    shared = {"config": "finetune_small_bert"} | set_row(setting.name)
    shared |= {"data.max_length": setting.length, "train.checkpoint_seconds": 120}
    small = shared | SMALL_SCALE[setting.name] | SMALL_BERT_TRAINING
    plain, encoded = (str(workdir(each)) for each in pretrainings())
    base = {"model.pretrained": "google-bert/bert-base-uncased"}
    rows = {
        BASE: shared | BASE_SCALE | BASE_TRAINING | base,
        PLAIN: small | {"model.pretrained": plain},
        SAME: small | {"model.pretrained": encoded},
        DOUBLE: small | {"model.pretrained": encoded, "data.max_length": 2 * setting.length + 4},
    }
    if setting is SETTINGS[0]:
        rows[CONTROL] = small | {"model.tokenizer": plain, "model.conv_pool_layers": 1}
    return rows


def seeded_rows(system: str) -> list[dict]:
    return [rows_of(SEEDED)[system] | {"seed": seed} for seed in range(SEEDS)]


def print_scores(runs: list[dict[str, dict]]) -> None:
    def score(system: str, setting: Setting, cells: dict[str, dict]) -> str:
        ours = f"{100 * cells[system]['accuracy']:.2f}" if system in cells else "not run"
        return ours + (f" ({setting.published[system]:.2f})" if system in setting.published else "")

    rows = [
        ["Constant answer", *(percent(x[SAME]["constant"]["accuracy"]) for x in runs)],
        ["TF-IDF", *(percent(tfidf_accuracy(x[SAME])) for x in runs)],
    ]
    for system in runs[0]:
        rows.append([system, *(score(system, *x) for x in zip(SETTINGS, runs, strict=True))])
    print_table(["Accuracy", *(setting.title for setting in SETTINGS)], rows)


def print_by_cut(runs: list[dict[str, dict]]) -> None:
    rows = []
    for setting, cells in zip(SETTINGS, runs, strict=True):
        is_cut = np.array([mark == "1" for mark in cells[PLAIN]["scored_cut"]])
        right = {x: accuracy_by_text(cells[x]["folds"]) for x in (PLAIN, SAME, DOUBLE)}
        for title, chosen in ("whole", ~is_cut), ("cut", is_cut):
            if chosen.any():
                plain = right[PLAIN][chosen]
                leads = (paired_lead(right[x][chosen], plain) for x in (SAME, DOUBLE))
                rows.append(
                    [f"{setting.title}, {title}", len(plain), percent(plain.mean()), *leads]
                )
    print_table(["As small BERT reads them", "Texts", PLAIN, SAME, DOUBLE], rows)


def print_seeds(sweep: Sweep) -> None:
    rows = []
    for system in PLAIN, SAME, DOUBLE:
        cells = [sweep[row] for row in seeded_rows(system)]
        rows.append([system, *(percent(x["accuracy"]) for x in cells), mean_and_spread(cells)])
    print_table([SEEDED.title, *(f"Seed {seed}" for seed in range(SEEDS)), "Mean"], rows)


def plot_scores(runs: list[dict[str, dict]]) -> None:
    colours = {BASE: GREY, PLAIN: BLUE, SAME: GREEN, DOUBLE: ORANGE}
    numbers = []
    figure, panels = new_figure(columns=len(SETTINGS), sharex=True, sharey=True)
    for axes, setting, cells in zip(panels, SETTINGS, runs, strict=True):
        scores = [100 * cells[system]["accuracy"] for system in colours]
        numbers.append([setting.title, *scores])
        bars = axes.barh(list(colours), scores, color=list(colours.values()))
        axes.bar_label(bars, fmt="%.1f", padding=-28, color="white")
        axes.set(title=setting.title, xlabel="Accuracy, %")
    panels[0].invert_yaxis()
    save(figure, "bert_accuracy", ["Accuracy", *colours], numbers)


def main() -> None:
    rows = [row for x in SETTINGS for row in rows_of(x).values()]
    rows += [row for system in (PLAIN, SAME, DOUBLE) for row in seeded_rows(system)]
    sweep = Sweep(rows, pretrainings_of)
    runs = [{system: sweep[row] for system, row in rows_of(x).items()} for x in SETTINGS]
    print_scores(runs)
    print_by_cut(runs)
    print_seeds(sweep)
    plot_scores(runs)


if __name__ == "__main__":
    script.start(main)
