"""Figure 4: accuracy by length on both of RES_EN's test sets, after training on either length.

python experiments/transfer_figure4.py
"""

import numpy as np
from cells import Table
from figures import BLUE, GREY, ORANGE, equal_bands, new_figure, plot_means, save
from sweeping import Sweep, right_answers
from transfer_paper import Task

from lengthxfer.data.splits import load_transfer_data

LENGTHS = ("short", "long")
COLOURS = {"CNN": BLUE, "LeTraNets": ORANGE}
BANDS = 4  # Of each test set.


def test_texts(name: str, length: str) -> dict[str, list[int]]:
    scored = load_transfer_data(name, "", f"long_to_{length}", "polarity", "test").scored
    return {"words": [len(text.split()) for text in scored.texts], "labels": scored.labels.tolist()}


def row(system: str, source: str, target: str) -> dict:
    return Task("res_en", f"{source}_to_{target}").row(system)


def main() -> None:
    sweep = Sweep(
        (row(x, y, z) for x in COLOURS for y in LENGTHS for z in LENGTHS), fixed=["data.score_on"]
    )
    table = Table("transfer_figure4")
    figure, panels = new_figure(columns=2, sharey=True)
    for axes, target in zip(panels, LENGTHS, strict=True):
        words, labels = map(np.array, table.cell(test_texts, "res_en", target).values())
        bands = equal_bands(words, BANDS)
        names = [f"{words[band].min()}\N{EN DASH}{words[band].max()}" for band in bands]
        for system, colour in COLOURS.items():
            for source, line in zip(LENGTHS, ("-", "--"), strict=True):
                right = right_answers(sweep.folds(row(system, source, target)))
                style = {"color": colour, "linestyle": line, "label": f"{system} ({source})"}
                plot_means(axes, names, [right[band] for band in bands], **style)
        always = [100 * np.mean(labels[band] == np.bincount(labels).argmax()) for band in bands]
        axes.plot(names, always, ":", color=GREY, label="Constant answer")
        axes.set(title=f"{target.capitalize()} test texts", xlabel="Words", xmargin=0.12)
    panels[0].set_ylabel("Accuracy, %")
    legend = {"loc": "outside right center", "title": "Model (trained on)", "frameon": False}
    figure.legend(*panels[0].get_legend_handles_labels(), **legend)
    save(figure, "accuracy_by_length")


if __name__ == "__main__":
    main()
