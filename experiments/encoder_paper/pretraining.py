"""Small BERT on the 50 books, without and with the encoder. Both are timed, on one core.

taskset -c 0 python -m experiments.encoder_paper.pretraining
"""

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.figures import BLUE, GREY, ORANGE, new_figure, save
from experiments.common.tables import keep_table, print_table
from experiments.common.training import cached, run, workdir
from experiments.encoder_paper.paper import pretraining_config
from lengthxfer.training.logs import read_metrics

MODELS = {0: ("Small BERT", BLUE), 1: ("With the encoder", ORANGE)}
_SCORES = ("mlm_loss", "mlm_loss_at_mask", "next_sentence_accuracy")
_BASELINES = ("unigram_loss", "unigram_loss_at_mask")


@cached("pretraining_curves")
def curves(config: ConfigDict) -> dict[str, object]:
    """Pretrains, and returns each held-out score. The minutes count everything but scoring."""
    results, lines = run(config), read_metrics(workdir(config))
    step_tokens = results["tokens"] / config.train.steps
    minutes = np.cumsum([step_tokens / line["tokens_per_second"] / 60 for line in lines])
    scored = [i for i, line in enumerate(lines) if "mlm_loss" in line]
    return {
        "million_tokens": [lines[i]["step"] * step_tokens / 1e6 for i in scored],
        "minutes": minutes[scored],
        **{name: [lines[i][name] for i in scored] for name in _SCORES},
        **{name: results[name] for name in (*_BASELINES, "corpus_tokens")},
    }


def main() -> None:
    script.parser().parse_args()
    rows, numbers = [], []
    figure, panels = new_figure(columns=2, sharey=True)
    across = {"million_tokens": "Tokens, millions", "minutes": "Minutes"}
    for layers, (title, colour) in MODELS.items():
        config = pretraining_config(layers)
        x = curves(config)
        for axes, name in zip(panels, across, strict=True):
            axes.plot(x[name], x["mlm_loss"], color=colour, label=title)
        points = zip(*(x[name] for name in (*across, "mlm_loss")), strict=True)
        numbers += [[title, *point] for point in points]
        spent = f"{config.train.steps:,}", *(f"{x[name][-1]:.1f}" for name in across)
        rows.append([title, *spent, *(x[name][-1] for name in _SCORES)])
    for axes, label in zip(panels, across.values(), strict=True):
        axes.axhline(x["unigram_loss"], color=GREY, linestyle=":", label="Unigram baseline")
        axes.set_xlabel(label)
    panels[0].set_ylabel("Held-out masked-LM loss, nats")
    panels[1].legend(frameon=False)
    save(figure, "pretraining", ["", *across.values(), "Held-out loss"], numbers)
    rows.append(["Unigram baseline", "", "", "", *(x[name] for name in _BASELINES), ""])
    scores = "Held-out loss", "At `[MASK]` alone", "Next-sentence accuracy"
    print_table(["", "Steps", *across.values(), *scores], rows)
    keep_table("The corpus", ["Training tokens"], [[f"{x['corpus_tokens']:,}"]])


if __name__ == "__main__":
    script.start(main)
