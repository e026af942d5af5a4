"""Figure 4: accuracy by length on both of RES_EN's test sets, after training on either length.

python -m experiments.transfer_paper.figure4
"""

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.figures import BLUE, GREY, ORANGE, equal_bands, new_figure, plot_means, save
from experiments.common.tables import accuracy_by_text
from experiments.common.training import Sweep, cached
from experiments.transfer_paper.paper import Task
from lengthxfer.tasks import transfer

LENGTHS = ("short", "long")
COLOURS = {"CNN": BLUE, "LeTraNets": ORANGE}
BANDS = 4  # Of each test set.


@cached("test_lengths")
def lengths_and_labels(config: ConfigDict) -> dict[str, list[int]]:
    scored = transfer.load_data(config).scored
    return {"words": [len(text.split()) for text in scored.texts], "labels": scored.labels.tolist()}


def row(system: str, source: str, target: str) -> dict:
    return Task("res_en", f"{source}_to_{target}").row(system)


def main() -> None:
    sweep = Sweep(
        (row(x, y, z) for x in COLOURS for y in LENGTHS for z in LENGTHS), fixed=["data.score_on"]
    )
    numbers = []
    figure, panels = new_figure(columns=2, sharey=True)
    for axes, target in zip(panels, LENGTHS, strict=True):
        texts = lengths_and_labels(make_config(row("CNN", "long", target)))
        words, labels = np.array(texts["words"]), np.array(texts["labels"])
        bands = equal_bands(words, BANDS)
        names = [f"{words[band].min()}\N{EN DASH}{words[band].max()}" for band in bands]
        numbers.append([target, "Words", *names])
        for system, colour in COLOURS.items():
            for source, line in zip(LENGTHS, ("-", "--"), strict=True):
                right = accuracy_by_text(sweep.folds(row(system, source, target)))
                style = {"color": colour, "linestyle": line, "label": f"{system} ({source})"}
                means = plot_means(axes, names, [right[band] for band in bands], **style)
                numbers.append([target, style["label"], *means])
        always = [100 * np.mean(labels[band] == np.bincount(labels).argmax()) for band in bands]
        numbers.append([target, "Constant answer", *always])
        axes.plot(names, always, ":", color=GREY, label="Constant answer")
        axes.set(title=f"{target.capitalize()} test texts", xlabel="Words", xmargin=0.12)
    panels[0].set_ylabel("Accuracy, %")
    legend = {"loc": "outside right center", "title": "Model (trained on)", "frameon": False}
    figure.legend(*panels[0].get_legend_handles_labels(), **legend)
    save(figure, "accuracy_by_length", ["Test texts", "Band", *range(1, BANDS + 1)], numbers)


if __name__ == "__main__":
    script.start(main)
