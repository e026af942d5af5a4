"""Figure 1: the lengths of IMDb's reviews, and beside it those of the other three sets.

python experiments/encoder_figure1.py
"""

import numpy as np
from cells import Table, print_table
from encoder_paper import SETS, set_row
from figures import BLUE, new_figure, save

from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.sweeps import plan

EDGES = np.arange(0, 1281, 32)  # The last band takes all longer texts too.


def lengths(name: str) -> dict[str, object]:
    """Words between spaces, in the texts that training and stopping use."""
    data = load_holdout_data(**plan.configs(name, [set_row(name)])[0].data)
    words = np.array([len(text.split()) for text in (data.training + data.validation).texts])
    return {
        "classes": len(data.classes),
        "train": len(words),
        "test": len(data.scored.texts),
        "median": np.median(words),
        "over_512": np.mean(words > 512),
        "counts": np.histogram(words.clip(max=EDGES[-1]), EDGES)[0],
    }


def main() -> None:
    table, rows = Table("encoder_figure1"), []
    figure, panels = new_figure(columns=4, sharey=True)
    for axes, (name, title) in zip(panels, SETS.items(), strict=True):
        x = table.cell(lengths, name)
        axes.stairs(100 * np.array(x["counts"]) / x["train"], EDGES, fill=True, color=BLUE)
        axes.axvline(512, color="black", linewidth=0.8, linestyle=":")
        axes.set(title=title, xlabel="Words", xticks=[0, 512, 1024])
        sizes = x["classes"], f"{x['train']:,}", f"{x['test']:,}"
        rows.append([title, *sizes, f"{x['median']:.0f}", f"{x['over_512']:.1%}"])
    panels[0].set_ylabel("Texts, %")
    save(figure, "text_lengths")
    print_table(["", "Classes", "Train", "Test", "Median words", "Over 512 words"], rows)


if __name__ == "__main__":
    main()
