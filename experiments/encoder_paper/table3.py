"""Table 3 and Figure 7: fine-tuning BERT with and without the encoder.

python -m experiments.encoder_paper.table3

The paper's scale, on an accelerator:
    --config.data.train_texts=none --config.data.test_texts=none --config.train.epochs=3
"""

from typing import Any, NamedTuple

import numpy as np

from experiments.common import script
from experiments.common.configs import Row, make_config
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import (
    accuracy_by_text,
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
    scale: Row
    systems: tuple[str, ...]
    published: dict[str, float]

    @property
    def title(self) -> str:
        return f"{SETS[self.name]} at {self.length}"


BASE = "Base BERT"
RANDOM, RANDOM_SAME = "Small BERT, not pretrained", "Same tokens, not pretrained"
SLOWER = "Same tokens, at rate 0.0002"  # At 0.001, half its runs on IMDb collapse to chance.
CHOSEN = "With the encoder, at the rate that validates better"
SYSTEMS = BASE, PLAIN, SAME, SLOWER, DOUBLE, RANDOM, RANDOM_SAME
SETTINGS = [
    Setting(
        "stackoverflow",
        128,
        {"train.epochs": 2},
        SYSTEMS,
        {BASE: 10.49, PLAIN: 10.59, SAME: 25.20, DOUBLE: 25.20},
    ),
    Setting(
        "imdb",
        512,
        # A tenth of the training texts validates.
        {"data.train_texts": 11_112, "data.test_texts": 3000, "train.epochs": 1},
        (PLAIN, SAME, SLOWER, RANDOM_SAME),
        {BASE: 84.98, PLAIN: 78.16, SAME: 76.26},
    ),
]
BASE_TRAINING = {
    "model.pretrained": "google-bert/bert-base-uncased",
    "model.dropout": 0.0,
    "data.train_texts": 2223,
    "data.test_texts": 1000,
    "train.epochs": 1,
    "train.learning_rate": 3e-5,
    "train.batch_size": 8,
}
COMPARISONS = {
    "The encoder, on the same tokens": (CHOSEN, PLAIN),
    "The encoder, on the same positions": (DOUBLE, PLAIN),
    "The encoder, without pretraining, at rate 0.001": (RANDOM_SAME, RANDOM),
    "Pretraining, without the encoder": (PLAIN, RANDOM),
    "Pretraining, with it, at rate 0.001": (SAME, RANDOM_SAME),
}


def rows_of(setting: Setting, system: str) -> list[Row]:
    """Returns a run for each seed. Base BERT has one."""
    shared = {"config": "finetune_small_bert", "data.max_length": setting.length}
    shared |= {"train.dtype": "auto", "model.linear_probe": False}
    shared |= set_row(setting.name) | setting.scale
    if system == BASE:
        return [shared | BASE_TRAINING]
    plain, encoded = (str(workdir(make_config(PRETRAININGS[x]))) for x in (PLAIN, ENCODER))
    own = {
        PLAIN: {"model.pretrained": plain},
        SAME: {"model.pretrained": encoded},
        SLOWER: {"model.pretrained": encoded, "train.learning_rate": 2e-4},
        DOUBLE: {"model.pretrained": encoded, "data.max_length": 2 * setting.length + 4},
        RANDOM: {"model.tokenizer": plain},
        RANDOM_SAME: {"model.tokenizer": plain, "model.conv_pool_layers": 1},
    }
    return [shared | SMALL_BERT_TRAINING | own[system] | {"seed": seed} for seed in SEEDS]


def runs_of(sweep: Sweep, setting: Setting) -> Runs:
    runs = {x: [sweep[row] for row in rows_of(setting, x)] for x in setting.systems}
    return runs | {CHOSEN: max(runs[SAME], runs[SLOWER], key=lambda x: mean(x, ACCURACY))}


def print_scores(found: list[Runs]) -> None:
    def score(system: str, setting: Setting, runs: Runs) -> str:
        theirs = f" ({setting.published[system]:.2f})" if system in setting.published else ""
        return (mean_and_spread(runs[system]) if system in runs else "not run") + theirs

    def gain(this: str, that: str, runs: Runs) -> str:
        return lead_over_seeds(runs[this], runs[that]) if {this, that} <= set(runs) else "not run"

    titles = [setting.title for setting in SETTINGS]
    rows = [
        ["Constant answer", *(percent(x[PLAIN][0]["constant"]["accuracy"]) for x in found)],
        ["TF-IDF, on whole texts", *(percent(tfidf_accuracy(x[PLAIN][0])) for x in found)],
        *([x, *(score(x, *each) for each in zip(SETTINGS, found, strict=True))] for x in SYSTEMS),
    ]
    print_table(["Accuracy", *titles], rows)
    rows = [[title, *(gain(*pair, runs) for runs in found)] for title, pair in COMPARISONS.items()]
    print_table(["The gain from", *titles], rows)


def print_by_cut(found: list[Runs]) -> None:
    def among(chosen: np.ndarray, cells: list[dict]) -> list[dict]:
        return [{"accuracy": accuracy_by_text(cell["folds"])[chosen].mean()} for cell in cells]

    rows = []
    for setting, runs in zip(SETTINGS, found, strict=True):
        is_cut = np.array(list(runs[PLAIN][0]["scored_cut"])) == "1"
        for title, chosen in ("whole", ~is_cut), ("cut", is_cut):
            if count := chosen.sum():
                plain, encoded = (among(chosen, runs[x]) for x in (PLAIN, CHOSEN))
                scores = percent(mean(plain)), lead_over_seeds(encoded, plain)
                rows.append([f"{setting.title}, {title}", count, *scores])
    print_table(["As small BERT reads them", "Texts", PLAIN, "The encoder's gain"], rows)


def plot_scores(found: list[Runs]) -> None:
    colours = {BASE: GREY, PLAIN: BLUE, SAME: GREEN, DOUBLE: ORANGE}
    numbers = []
    figure, panels = new_figure(columns=len(SETTINGS), sharex=True, sharey=True)
    for axes, setting, runs in zip(panels, SETTINGS, found, strict=True):
        scores = {x: 100 * mean(runs[CHOSEN if x == SAME else x]) for x in colours if x in runs}
        numbers += [[setting.title, *each] for each in scores.items()]
        bars = axes.barh(list(scores), scores.values(), color=[colours[x] for x in scores])
        axes.bar_label(bars, fmt="%.1f", padding=-28, color="white")
        axes.set(title=setting.title, xlabel="Accuracy, %")
    panels[0].invert_yaxis()
    save(figure, "bert_accuracy", ["Setting", "Model", "Accuracy"], numbers)


def main() -> None:
    rows = [row for x in SETTINGS for system in x.systems for row in rows_of(x, system)]
    sweep = Sweep(rows, list(map(make_config, PRETRAININGS.values())), fixed=["seed"])
    found = [runs_of(sweep, setting) for setting in SETTINGS]
    print_scores(found)
    print_by_cut(found)
    plot_scores(found)


if __name__ == "__main__":
    script.start(main)
