"""Short runs that show each part of the second paper learning. Run nothing beside it.

python experiments/encoder_checks.py
"""

from cells import Table, cost, print_table, run

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.flags import load_config

_LOSSES = ("mlm_loss", "unigram_loss", "mlm_loss_at_mask", "unigram_loss_at_mask")
STEPS = {0: 1000, 1: 1500}  # About the same time without and with a conv-pool layer.


def small_model(data: str) -> dict[str, float]:
    results, folder = run(data, {"train.epochs": 3})
    settings = {k: v for k, v in load_config(data).data.items() if k != "max_length"}
    texts = load_holdout_data(**settings)
    tfidf = tfidf_classifier(characters=False).fit(texts.training.texts, texts.training.labels)
    return {
        "accuracy": results["accuracy"],
        "constant": results["constant"]["accuracy"],
        "tfidf": tfidf.score(texts.scored.texts, texts.scored.labels),
        **cost(folder),
    }


def pretraining(layers: int) -> dict[str, float]:
    overrides = {"model.conv_pool_layers": layers, "train.steps": STEPS[layers]}
    results, folder = run("pretrain_small_bert", overrides)
    names = ("steps", "tokens_per_second", *_LOSSES, "next_sentence_accuracy")
    return {name: results[name] for name in names} | cost(folder)


def main() -> None:
    table = Table("encoder_checks")
    for title, measure, choices in [
        ("Encoder-LSTM, three epochs", small_model, ["imdb"]),
        ("Pretraining, conv-pool layers", pretraining, [1, 0]),
    ]:
        cells = {choice: table.cell(measure, choice) for choice in choices}
        print_table([title, *cells[choices[0]]], [[k, *x.values()] for k, x in cells.items()])


if __name__ == "__main__":
    main()
