"""Where pretraining starts to pay: fine-tuning from the checkpoints of one run, on two sets.

python -m experiments.modern.pays

The run is `pretrain_modern` on IMDb's training texts. Kindle's book reviews are another domain.
"""

import numpy as np

from experiments.common import script, training
from experiments.common.configs import Row, make_config
from experiments.common.figures import BLUE, GREY, new_figure, save
from experiments.common.tables import mean_and_spread, percent, print_table
from lengthxfer.keys import SMALL_MODERN

PRETRAINING = make_config(
    {"config": "pretrain_modern", "data.name": "task:imdb", "train.keep_checkpoints": 1000}
)
SHARES, SEEDS = (0, 1 / 6, 1 / 2, 1), 3  # Of the run's steps.
SAMPLE = {"data.train_texts": 2000, "data.test_texts": 2000}
SETS = {
    "IMDb": SAMPLE | {"data.name": "imdb"},
    "Kindle": SAMPLE | {"data.name": "kindle", "data.variant": "2018_sample"},
}


def checkpoint_steps() -> list[int]:
    """Checkpoints are written by the clock, so it takes the nearest to each share."""
    folder = training.workdir(PRETRAINING) / "checkpoints"
    steps = [0, *(int(path.name) for path in folder.iterdir() if path.name.isdecimal())]
    return [min(steps, key=lambda x: abs(x - share * max(steps))) for share in SHARES]


def rows(name: str, step: int) -> list[Row]:
    workdir = training.workdir(PRETRAINING)
    fresh = SMALL_MODERN | {"model.conv_pool_layers": 1, "model.tokenizer": str(workdir)}
    start = {"model.pretrained": f"{workdir}/checkpoints/{step}"} if step else fresh
    shared = {"config": "finetune_modern", "data.max_length": 128, "train.dtype": "auto"}
    return [shared | SETS[name] | start | {"seed": seed} for seed in range(SEEDS)]


def baseline(name: str) -> Row:
    return {"config": "imdb", "model.name": "nbsvm"} | SETS[name]


def main() -> None:
    script.parser().parse_args()
    run = training.run(PRETRAINING)
    steps = checkpoint_steps()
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
    keys = "tokens", "corpus_tokens", "wall_seconds", "mlm_loss_at_mask", "unigram_loss_at_mask"
    save(figure, "pays", keys, [[run[key] for key in keys]])


if __name__ == "__main__":
    script.start(main)
