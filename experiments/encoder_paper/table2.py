"""Table 2 and Figures 5 and 6: CNN, LSTM and encoder-LSTM, with trained and frozen embeddings.

python -m experiments.encoder_paper.table2

The two LSTMs, which the paper's claim is about, run with three seeds.
"""

from experiments.common import script
from experiments.common.figures import BLUE, GREY, ORANGE, new_figure, plot_means, save
from experiments.common.tables import (
    accuracy_by_text,
    lead_over_seeds,
    mean_and_spread,
    percent,
    print_table,
)
from experiments.common.training import Sweep
from experiments.encoder_paper.paper import SEEDS, SETS, set_row, tfidf_accuracy

MODELS = {"CNN": "conv_pool_cnn", "LSTM": "lstm", "Encoder-LSTM": "encoder_lstm"}
EMBEDDINGS = {"trained": BLUE, "frozen": ORANGE}
PUBLISHED = {
    "stackoverflow": {"trained": (64.90, 65.38, 67.17), "frozen": (64.51, 63.82, 67.55)},
    "imdb": {"trained": (86.26, 85.50, 87.02), "frozen": (86.27, 86.02, 83.81)},
    "kindle": {"trained": (53.07, 53.22, 53.37), "frozen": (50.13, 50.91, 51.69)},
    "newsgroups": {"trained": (48.32, 38.29, 50.23), "frozen": (42.26, 35.12, 45.84)},
}
# Chosen on IMDb's validation texts.
OUR_RECIPE = {"model.keep_stop_words": True, "model.word_dropout": 0.3, "train.patience": 2}
OUR_ROW = {"config": "imdb"} | OUR_RECIPE


def rows_of(name: str, embeddings: str) -> list[list[dict]]:
    """Returns each model's runs."""
    shared = set_row(name) | {"config": name, "model.train_embeddings": embeddings == "trained"}
    return [
        [shared | {"model.name": model, "seed": x} for x in (SEEDS if "lstm" in model else [0])]
        for model in MODELS.values()
    ]


def patient_rows(embeddings: str) -> list[list[dict]]:
    """Returns the two LSTMs' runs on Stack Overflow, for all of the paper's 20 epochs."""
    models = rows_of("stackoverflow", embeddings)[1:]
    return [[row | {"train.patience": 20} for row in runs] for runs in models]


def print_patient_scores(sweep: Sweep) -> None:
    rows = []
    for embeddings in EMBEDDINGS:
        plain, encoded = ([sweep[row] for row in runs] for runs in patient_rows(embeddings))
        scores = mean_and_spread(plain), mean_and_spread(encoded), lead_over_seeds(encoded, plain)
        rows.append([f"{embeddings.capitalize()} embeddings", *scores])
    print_table(["Stack Overflow, 20 epochs", "LSTM", "Encoder-LSTM", "The encoder's gain"], rows)


def print_scores(sweep: Sweep) -> None:
    rows = []
    for name, title in SETS.items():
        for embeddings, published in PUBLISHED[name].items():
            cells = [[sweep[row] for row in runs] for runs in rows_of(name, embeddings)]
            pairs = zip(cells, published, strict=True)
            scores = [f"{mean_and_spread(ours)} ({theirs:.2f})" for ours, theirs in pairs]
            (cnn,), plain, encoded = cells
            baselines = tfidf_accuracy(cnn), cnn["constant"]["accuracy"]
            gain = lead_over_seeds(encoded, plain)
            rows.append([f"{title}, {embeddings}", *scores, gain, *map(percent, baselines)])
    print_table(["Embeddings", *MODELS, "The encoder's gain", "TF-IDF", "Constant answer"], rows)


def print_our_recipe(sweep: Sweep) -> None:
    recipes = {"The paper's recipe": rows_of("imdb", "trained")[-1][0], "Ours": OUR_ROW}
    scores = "validation_accuracy", "accuracy"
    rows = [[k, *(f"{100 * sweep[row][x]:.2f}" for x in scores)] for k, row in recipes.items()]
    print_table(["Encoder-LSTM on IMDb", "Validation", "Test"], rows)


def plot_scores(sweep: Sweep) -> None:
    numbers = []
    figure, panels = new_figure(columns=len(SETS))
    for axes, (name, title) in zip(panels, SETS.items(), strict=True):
        for embeddings, colour in EMBEDDINGS.items():
            folds = ([sweep.folds(row)[0] for row in x] for x in rows_of(name, embeddings))
            right = list(map(accuracy_by_text, folds))
            style = {"color": colour, "label": f"{embeddings.capitalize()} embeddings"}
            means = plot_means(axes, list(MODELS), right, **style)
            numbers.append([f"{title}, {embeddings}", *means])
        tfidf = tfidf_accuracy(sweep[rows_of(name, "trained")[0][0]])
        axes.axhline(100 * tfidf, color=GREY, linestyle=":", label="TF-IDF")
        axes.set(title=title, xmargin=0.15)
    panels[0].set_ylabel("Accuracy, %")
    legend = {"loc": "outside lower center", "ncols": 3, "frameon": False}
    figure.legend(*panels[0].get_legend_handles_labels(), **legend)
    save(figure, "lstm_accuracy", ["Embeddings", *MODELS], numbers)


def main() -> None:
    models = [runs for name in SETS for each in EMBEDDINGS for runs in rows_of(name, each)]
    models += [runs for each in EMBEDDINGS for runs in patient_rows(each)]
    sweep = Sweep([*(row for runs in models for row in runs), OUR_ROW], fixed=["seed"])
    print_scores(sweep)
    print_patient_scores(sweep)
    print_our_recipe(sweep)
    plot_scores(sweep)


if __name__ == "__main__":
    script.start(main)
