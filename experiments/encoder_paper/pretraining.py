"""Small BERT on the 50 books, without and with the encoder. It is meant for a GPU.

python -m experiments.encoder_paper.pretraining
"""

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.figures import BLUE, GREEN, GREY, ORANGE, new_figure, save
from experiments.common.tables import keep_table, print_table
from experiments.common.training import Sweep, cached, workdir
from experiments.encoder_paper.paper import PRETRAININGS
from lengthxfer.training.logs import read_metrics

_SCORES = ("mlm_loss", "mlm_loss_at_mask", "next_sentence_accuracy")


@cached("pretraining_curves")
def curve(config: ConfigDict) -> dict[str, list[float]]:
    lines = [line for line in read_metrics(workdir(config)) if "mlm_loss" in line]
    return {name: [line[name] for line in lines] for name in ("step", "mlm_loss_at_mask")}


def main() -> None:
    sweep, rows, numbers = Sweep(PRETRAININGS.values(), fixed=["train.steps"]), [], []
    figure, (axes,) = new_figure()
    for (title, row), colour in zip(PRETRAININGS.items(), (BLUE, GREEN, ORANGE), strict=True):
        run, points = sweep[row], curve(make_config(row))
        millions = [step * run["tokens"] / run["steps"] / 1e6 for step in points["step"]]
        axes.plot(millions, points["mlm_loss_at_mask"], color=colour, label=title)
        numbers += [[title, *x] for x in zip(millions, points["mlm_loss_at_mask"], strict=True)]
        rows.append([title, *(run[name] for name in _SCORES)])
    axes.axhline(run["unigram_loss_at_mask"], color=GREY, linestyle=":", label="Unigram baseline")
    axes.set(xlabel="Tokens, millions", ylabel="Held-out loss at [MASK], nats")
    axes.legend(frameon=False, loc="upper right", bbox_to_anchor=(1, 0.92))
    save(figure, "pretraining", ["", "Tokens, millions", "Held-out loss at `[MASK]`"], numbers)
    rows.append(["Unigram baseline", run["unigram_loss"], run["unigram_loss_at_mask"], ""])
    print_table(["", "Held-out loss", "At `[MASK]` alone", "Next-sentence accuracy"], rows)
    sizes = "steps", "tokens", "corpus_tokens"
    keep_table("Each run", sizes, [[f"{run[name]:,}" for name in sizes]])


if __name__ == "__main__":
    script.start(main)
