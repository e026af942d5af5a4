"""Table 3 and Figure 7: fine-tuning BERT with and without the encoder.

python -m experiments.encoder_paper.table3

It is meant for a GPU. The paper's scale:
    --config.data.train_texts=none --config.data.test_texts=none --config.train.epochs=3
"""

from typing import Any, NamedTuple

import numpy as np

from experiments.common import script
from experiments.common.configs import Row, make_config
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import (
    accuracy_by_text,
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
    SEEDS,
    SETS,
    set_row,
    tfidf_accuracy,
)
from lengthxfer.training.progress import ACCURACY

Runs = dict[str, list[dict[str, Any]]]  # The cells of each system's seeds.


class Setting(NamedTuple):
    name: str
    length: int
    published: tuple[float, float, float]  # Base BERT, small BERT, and that with the encoder.

    @property
    def title(self) -> str:
        return f"{SETS[self.name]} at {self.length}"


BASE = "Base BERT"
RANDOM, RANDOM_SAME = "Small BERT, not pretrained", "Same tokens, not pretrained"
SYSTEMS = BASE, PLAIN, SAME, DOUBLE, RANDOM, RANDOM_SAME
SETTINGS = [
    Setting("imdb", 512, (84.98, 78.16, 76.26)),
    Setting("stackoverflow", 128, (10.49, 10.59, 25.20)),
    Setting("stackoverflow", 512, (81.08, 19.61, 27.65)),
]
IMDB_SCALE = {"data.train_texts": 11_112, "data.test_texts": 10_000}  # A tenth validates.
COMPARISONS = {
    "The encoder, on the same tokens": (SAME, PLAIN),
    "The encoder, on the same positions": (DOUBLE, PLAIN),
    "The encoder, without pretraining": (RANDOM_SAME, RANDOM),
    "Pretraining, without the encoder": (PLAIN, RANDOM),
    "Pretraining, with it": (SAME, RANDOM_SAME),
}


def rates_of(system: str) -> tuple[float, ...]:
    return (3e-5,) if system == BASE else (2e-4, 1e-3)


def rows_of(setting: Setting, system: str, rate: float) -> list[Row]:
    """Returns a run for each seed."""
    row = {"config": "finetune_small_bert", "data.max_length": setting.length, "train.epochs": 2}
    row |= {"train.dtype": "auto", "model.linear_probe": False, "model.dropout": 0.0}
    row |= set_row(setting.name) | (IMDB_SCALE if setting.name == "imdb" else {})
    plain, encoded = (str(workdir(make_config(PRETRAININGS[x]))) for x in (PLAIN, ENCODER))
    row |= {"train.learning_rate": rate, "model.mean_pooling": system != BASE} | {
        BASE: {"model.pretrained": "google-bert/bert-base-uncased"},
        PLAIN: {"model.pretrained": plain},
        SAME: {"model.pretrained": encoded},
        DOUBLE: {"model.pretrained": encoded, "data.max_length": 2 * setting.length + 4},
        RANDOM: {"model.tokenizer": plain},
        RANDOM_SAME: {"model.tokenizer": plain, "model.conv_pool_layers": 1},
    }[system]
    return [row | {"seed": seed} for seed in SEEDS]


def runs_of(sweep: Sweep, setting: Setting) -> Runs:
    """Returns each system's runs at the rate that validates better, and keeps all scores."""
    runs, rows = {}, []
    for system in SYSTEMS:
        tried = {x: [sweep[row] for row in rows_of(setting, system, x)] for x in rates_of(system)}
        runs[system] = max(tried.values(), key=lambda cells: mean(cells, ACCURACY))
        for rate, cells in tried.items():
            rows.append(
                [system, f"{rate:g}", percent(mean(cells, ACCURACY)), mean_and_spread(cells)]
            )
    keep_table(setting.title, ["", "Rate", "Validation", "Test"], rows)
    return runs


def print_scores(found: list[Runs]) -> None:
    def score(system: str, setting: Setting, runs: Runs) -> str:
        theirs = dict(zip((BASE, PLAIN, SAME), setting.published, strict=True)).get(system)
        return mean_and_spread(runs[system]) + (f" ({theirs:.2f})" if theirs else "")

    titles = [setting.title for setting in SETTINGS]
    rows = [
        ["Constant answer", *(percent(x[PLAIN][0]["constant"]["accuracy"]) for x in found)],
        ["TF-IDF, on whole texts", *(percent(tfidf_accuracy(x[PLAIN][0])) for x in found)],
        *([x, *(score(x, *each) for each in zip(SETTINGS, found, strict=True))] for x in SYSTEMS),
    ]
    print_table(["Accuracy", *titles], rows)
    rows = [
        [title, *(lead_over_seeds(runs[this], runs[that]) for runs in found)]
        for title, (this, that) in COMPARISONS.items()
    ]
    print_table(["The gain from", *titles], rows)


def print_by_cut(found: list[Runs]) -> None:
    def among(chosen: np.ndarray, cells: list[dict]) -> list[dict]:
        return [{"accuracy": accuracy_by_text(cell["folds"])[chosen].mean()} for cell in cells]

    rows = []
    for setting, runs in zip(SETTINGS, found, strict=True):
        is_cut = np.array(list(runs[PLAIN][0]["scored_cut"])) == "1"
        for title, chosen in ("whole", ~is_cut), ("cut", is_cut):
            if count := chosen.sum():
                plain, *encoded = (among(chosen, runs[x]) for x in (PLAIN, SAME, DOUBLE))
                scores = percent(mean(plain)), *(lead_over_seeds(x, plain) for x in encoded)
                rows.append([f"{setting.title}, {title}", count, *scores])
    print_table(["As small BERT reads them", "Texts", PLAIN, SAME, DOUBLE], rows)


def plot_scores(found: list[Runs]) -> None:
    colours = {BASE: GREY, PLAIN: BLUE, SAME: GREEN, DOUBLE: ORANGE}
    numbers = []
    figure, panels = new_figure(columns=len(SETTINGS), sharex=True, sharey=True)
    for axes, setting, runs in zip(panels, SETTINGS, found, strict=True):
        scores = {x: 100 * mean(runs[x]) for x in colours}
        numbers += [[setting.title, *each] for each in scores.items()]
        bars = axes.barh(list(scores), scores.values(), color=[colours[x] for x in scores])
        axes.bar_label(bars, fmt="%.1f", padding=-28, color="white")
        axes.set(title=setting.title, xlabel="Accuracy, %")
    panels[0].invert_yaxis()
    save(figure, "bert_accuracy", ["Setting", "Model", "Accuracy"], numbers)


def main() -> None:
    tried = [(x, system, rate) for x in SETTINGS for system in SYSTEMS for rate in rates_of(system)]
    rows = [row for each in tried for row in rows_of(*each)]
    pretrainings = [make_config(PRETRAININGS[x]) for x in (PLAIN, ENCODER)]
    sweep = Sweep(rows, pretrainings, fixed=["seed", "train.learning_rate"])
    found = [runs_of(sweep, setting) for setting in SETTINGS]
    print_scores(found)
    print_by_cut(found)
    plot_scores(found)


if __name__ == "__main__":
    script.start(main)
