"""Figure 1: the lengths of IMDb's reviews, and beside it those of the other three sets.

python -m experiments.encoder_paper.figure1
"""

import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.figures import BLUE, new_figure, save
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.encoder_paper.paper import SETS, set_row
from lengthxfer.tasks import classify

EDGES = np.arange(0, 1281, 32)  # The last band takes all longer texts too.


@cached("text_lengths")
def lengths(config: ConfigDict) -> dict[str, object]:
    """Counts the words between spaces, in the training and validation texts."""
    data = classify.load_data(config)
    words = np.array([len(text.split()) for text in data.splits.labelled.texts])
    return {
        "classes": len(data.splits.classes),
        "train": len(words),
        "test": len(data.scored.texts),
        "median": np.median(words),
        "over_512": np.mean(words > 512),
        "counts": np.histogram(words.clip(max=EDGES[-1]), EDGES)[0],
    }


def main() -> None:
    script.parser().parse_args()
    rows, counts = [], []
    figure, panels = new_figure(columns=4, sharey=True)
    for axes, (name, title) in zip(panels, SETS.items(), strict=True):
        x = lengths(make_config({"config": name} | set_row(name)))
        counts.append(x["counts"])
        axes.stairs(100 * np.array(x["counts"]) / x["train"], EDGES, fill=True, color=BLUE)
        axes.axvline(512, color="black", linewidth=0.8, linestyle=":")
        axes.set(title=title, xlabel="Words", xticks=[0, 512, 1024])
        sizes = x["classes"], f"{x['train']:,}", f"{x['test']:,}"
        rows.append([title, *sizes, f"{x['median']:.0f}", f"{x['over_512']:.1%}"])
    panels[0].set_ylabel("Texts, %")
    numbers = zip(EDGES[:-1], *counts, strict=True)
    save(figure, "text_lengths", ["Texts, from this many words", *SETS.values()], numbers)
    print_table(["", "Classes", "Train", "Test", "Median words", "Over 512 words"], rows)


if __name__ == "__main__":
    script.start(main)
