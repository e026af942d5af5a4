"""Figure 5: accuracy by topic diversity on long RES_EN, after training on short texts.

python experiments/transfer_figure5.py
"""

import numpy as np
from cells import Table, print_table
from figures import BLUE, GREY, ORANGE, equal_bands, new_figure, plot_means, save
from scipy import stats
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sweeping import Sweep, right_answers
from transfer_paper import Task

from lengthxfer.data.splits import load_transfer_data

TASK = Task("res_en", "short_to_long")
COLOURS = {"CNN": BLUE, "LeTraNets": ORANGE}
TOPICS, BANDS = 20, 5  # The paper gives neither.


def test_texts(name: str, topics: int) -> dict[str, list[float]]:
    """The Shannon index of each text's topics, under a model of the unlabelled texts."""
    data = load_transfer_data(name, "", TASK.direction, TASK.labels, "test")
    model = make_pipeline(
        CountVectorizer(stop_words="english", min_df=5),
        LatentDirichletAllocation(topics, max_iter=20, random_state=0),
    )
    shares_NxT = model.fit([*data.pool, *data.source_pool]).transform(data.scored.texts)
    return {"diversity": stats.entropy(shares_NxT, axis=1), "labels": data.scored.labels}


def main() -> None:
    sweep = Sweep(map(TASK.row, COLOURS), fixed=["data.score_on"])
    cell = Table("transfer_figure5").cell(test_texts, TASK.name, TOPICS)
    diversity, labels = map(np.array, cell.values())
    bands = equal_bands(diversity, BANDS)
    places = [diversity[band].mean() for band in bands]
    right = {system: right_answers(sweep.folds(TASK.row(system))) for system in COLOURS}

    figure, (axes,) = new_figure()
    for system, colour in COLOURS.items():
        plot_means(axes, places, [right[system][x] for x in bands], color=colour, label=system)
    always = [100 * np.mean(labels[band] == np.bincount(labels).argmax()) for band in bands]
    axes.plot(places, always, ":", color=GREY, label="Constant answer")
    axes.set(xlabel="Topic diversity: Shannon index, in nats", ylabel="Accuracy, %")
    axes.legend(frameon=False)
    save(figure, "accuracy_by_topics")

    trend = stats.linregress(diversity, 100 * (right["LeTraNets"] - right["CNN"]))
    print_table(
        ["Growth of LeTraNets' lead, in points per nat", "Standard error", "p"],
        [[f"{trend.slope:+.1f}", f"{trend.stderr:.1f}", f"{trend.pvalue:.2f}"]],
    )


if __name__ == "__main__":
    main()
