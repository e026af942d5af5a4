"""Figure 5: accuracy by topic diversity on long RES_EN, after training on short texts.

python -m experiments.transfer_paper.figure5
"""

import numpy as np
from ml_collections import ConfigDict
from scipy import stats
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.figures import BLUE, GREY, ORANGE, equal_bands, new_figure, plot_means, save
from experiments.common.tables import accuracy_by_text, print_table
from experiments.common.training import Sweep, cached
from experiments.transfer_paper.paper import Task
from lengthxfer.tasks import transfer

TASK = Task("res_en", "short_to_long")
COLOURS = {"CNN": BLUE, "LeTraNets": ORANGE}
TOPICS, BANDS = 20, 5  # The paper gives neither.


@cached("test_topics")
def topic_diversity(config: ConfigDict, topics: int) -> dict[str, list[float]]:
    """Computes the Shannon index of each test text's topics, under LDA of the unlabelled texts."""
    data = transfer.load_data(config)
    model = make_pipeline(
        CountVectorizer(stop_words="english", min_df=5),
        LatentDirichletAllocation(topics, max_iter=20, random_state=0),
    )
    model.fit([*data.splits.unlabelled, *data.splits.unlabelled_source])
    shares_NxT = model.transform(data.scored.texts)
    return {"diversity": stats.entropy(shares_NxT, axis=1), "labels": data.scored.labels}


def main() -> None:
    sweep = Sweep(map(TASK.row, COLOURS), fixed=["data.score_on"])
    texts = topic_diversity(make_config(TASK.row("CNN")), TOPICS)
    diversity, labels = np.array(texts["diversity"]), np.array(texts["labels"])
    bands = equal_bands(diversity, BANDS)
    places = [diversity[band].mean() for band in bands]
    right = {system: accuracy_by_text(sweep.folds(TASK.row(system))) for system in COLOURS}

    numbers = [["Diversity", *places]]
    figure, (axes,) = new_figure()
    for system, colour in COLOURS.items():
        groups = [right[system][x] for x in bands]
        numbers.append([system, *plot_means(axes, places, groups, color=colour, label=system)])
    always = [100 * np.mean(labels[band] == np.bincount(labels).argmax()) for band in bands]
    numbers.append(["Constant answer", *always])
    axes.plot(places, always, ":", color=GREY, label="Constant answer")
    axes.set(xlabel="Topic diversity: Shannon index, in nats", ylabel="Accuracy, %")
    axes.legend(frameon=False)
    save(figure, "accuracy_by_topics", ["Band", *range(1, BANDS + 1)], numbers)

    trend = stats.linregress(diversity, 100 * (right["LeTraNets"] - right["CNN"]))
    print_table(
        ["Growth of LeTraNets' lead, in points per nat", "Standard error", "p"],
        [[f"{trend.slope:+.1f}", f"{trend.stderr:.1f}", f"{trend.pvalue:.2f}"]],
    )


if __name__ == "__main__":
    script.start(main)
