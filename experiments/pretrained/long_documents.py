"""Four ways to fine-tune a pretrained BERT on IMDb reviews of over 512 tokens.

python experiments/long_documents.py
"""

from cells import Table, cost, print_table, run

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.evaluation import metrics

# A word is at least one token. Without the two sample sizes, all such reviews are used.
SAMPLE = {"min_words": 512, "train_texts": 400, "test_texts": 300}
SETTINGS = {f"data.{key}": value for key, value in SAMPLE.items()} | {
    "model.pretrained": "sentence-transformers/all-MiniLM-L6-v2",
    "model.dropout": 0.0,
    "train.epochs": 1,
    "train.batch_size": 4,
    "train.learning_rate": 1e-4,
    "train.checkpoint_seconds": 120.0,
}
STRATEGIES = {
    "truncation": {},
    "head_tail": {"model.long_texts": "head_tail"},
    "chunks": {"model.long_texts": "chunks", "data.max_length": 1024},
    "conv_pool": {"model.conv_pool_layers": 1, "data.max_length": 1028},
}


def fine_tune(strategy: str) -> dict[str, float]:
    results, folder = run("finetune_small_bert", SETTINGS | STRATEGIES[strategy])
    cut = results["truncation"]["scored"]
    scores = {key: results[key] for key in ("accuracy", "auc")}
    return scores | {"tokens_read": 1 - cut["tokens_cut"] / cut["tokens"]} | cost(folder)


def baseline(name: str) -> dict[str, float]:
    data = load_holdout_data(name="imdb", variant="", score_on="test", **SAMPLE)
    if name == "constant":
        return metrics.best_constant(data.scored.labels, 2)
    model = tfidf_classifier().fit(data.training.texts, data.training.labels)
    return metrics.score(model.predict_proba(data.scored.texts), data.scored.labels)


def main() -> None:
    table = Table("long_documents")
    cells = {name: table.cell(fine_tune, name) for name in STRATEGIES}
    cells |= {name: table.cell(baseline, name) for name in ("tfidf", "constant")}
    columns = list(cells["truncation"])
    print_table(["", *columns], [[k, *(x.get(y, "") for y in columns)] for k, x in cells.items()])


if __name__ == "__main__":
    main()
