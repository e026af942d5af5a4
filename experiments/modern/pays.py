"""Where pretraining starts to pay: fine-tuning from the checkpoints of one run, on two sets.

python -m experiments.modern.pays

The run is `pretrain_modern` on IMDb's training texts. Kindle's book reviews are another domain.
It keeps a checkpoint every three seconds, and so is meant for a GPU.
"""

import sys

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script, training
from experiments.common.configs import Row, make_config
from experiments.common.figures import BLUE, GREY, new_figure, save
from experiments.common.tables import mean_and_spread, percent, print_table
from lengthxfer.keys import SMALL_MODERN

PRETRAINING = make_config(
    {"config": "pretrain_modern", "data.name": "task:imdb"}
    | {"train.keep_checkpoints": 1000, "train.checkpoint_seconds": 3.0}
)
SHARES, SEEDS = (0, 1 / 8, 1 / 4, 1 / 2, 1), 3  # Of the run's steps.
_ABOUT_THE_RUN = "steps", "tokens", "corpus_tokens", "mlm_loss_at_mask", "unigram_loss_at_mask"
SAMPLE = {"data.train_texts": 2000}
SETS = {
    "IMDb": SAMPLE | {"data.name": "imdb", "data.test_texts": 5000},
    "Kindle": SAMPLE | {"data.name": "kindle", "data.variant": "2018_sample"},
}


@training.cached("pays")
def pretrain(config: ConfigDict) -> dict[str, object]:
    """Pretrains. Checkpoints are written by the clock, so it names the nearest to each share."""
    run, folder = training.run(config), training.workdir(config) / "checkpoints"
    steps = [0, *(int(path.name) for path in folder.iterdir() if path.name.isdecimal())]
    nearest = [min(steps, key=lambda x: abs(x - share * max(steps))) for share in SHARES]
    return {"checkpoints": nearest} | {key: run[key] for key in _ABOUT_THE_RUN}


def rows(name: str, step: int) -> list[Row]:
    workdir = training.workdir(PRETRAINING)
    fresh = SMALL_MODERN | {"model.conv_pool_layers": 1, "model.tokenizer": str(workdir)}
    start = {"model.pretrained": f"{workdir}/checkpoints/{step}"} if step else fresh
    shared = {"config": "finetune_modern", "train.dtype": "auto"}
    return [shared | SETS[name] | start | {"seed": seed} for seed in range(SEEDS)]


def baseline(name: str) -> Row:
    return {"config": "imdb", "model.name": "nbsvm"} | SETS[name]


def main() -> None:
    script.parser().parse_known_args()  # So that --help trains nothing.
    if "--dry-run" in sys.argv and not training.workdir(PRETRAINING).exists():
        sys.exit("The cells are named after checkpoints, so --dry-run needs the pretraining first.")
    run = pretrain(PRETRAINING)
    steps = run["checkpoints"]
    tuned = [row for name in SETS for step in steps for row in rows(name, step)]
    sweep = training.Sweep([*tuned, *map(baseline, SETS)])
    millions = [step * run["tokens"] / run["steps"] / 1e6 for step in steps]
    found = {name: [[sweep[row] for row in rows(name, x)] for x in steps] for name in SETS}
    linear = [sweep[baseline(name)] for name in SETS]
    table = [
        [f"{x:.1f}", *map(mean_and_spread, cells)]
        for x, *cells in zip(millions, *found.values(), strict=True)
    ]
    table.append(["NB-SVM", *(percent(x["accuracy"]) for x in linear)])
    table.append(["Constant answer", *(percent(x["constant"]["accuracy"]) for x in linear)])
    print_table(["Pretraining tokens, millions", *SETS], table)

    figure, panels = new_figure(len(SETS))
    for axes, (name, cells), other in zip(panels, found.items(), linear, strict=True):
        scores = 100 * np.array([[x["accuracy"] for x in each] for each in cells])
        axes.errorbar(millions, scores.mean(1), scores.std(1, ddof=1), marker="o", color=BLUE)
        axes.axhline(100 * other["accuracy"], color=GREY, linestyle=":", label="NB-SVM")
        axes.set(title=name, xlabel="Pretraining tokens, millions", ylabel="Accuracy in per cent")
    panels[0].legend(frameon=False)
    save(figure, "pays", _ABOUT_THE_RUN, [[run[key] for key in _ABOUT_THE_RUN]])


if __name__ == "__main__":
    script.start(main)
