"""Four ways to fine-tune a pretrained BERT on IMDb reviews of over 512 tokens.

python -m experiments.pretrained.long_documents
"""

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import TFIDF, make_config
from experiments.common.costs import run_cost
from experiments.common.store import stored
from experiments.common.tables import print_table
from lengthxfer.data.holdout_splits import load_holdout_data
from lengthxfer.evaluation import metrics
from lengthxfer.methods.baselines.linear import tfidf_classifier

BASE = "finetune_small_bert"
# A word is at least one token. Without the two sample sizes, all such reviews are used.
SAMPLE = {"config": BASE, "data.min_words": 512, "data.train_texts": 400, "data.test_texts": 300}
TRAINING = {
    "model.pretrained": "sentence-transformers/all-MiniLM-L6-v2",
    "model.dropout": 0.0,
    "train.epochs": 1,
    "train.batch_size": 4,
    "train.learning_rate": 1e-4,
    "train.checkpoint_seconds": 120.0,
}
STRATEGIES = {
    "Truncation": {},
    "Head plus tail": {"model.long_texts": "head_tail"},
    "A bag of chunks": {"model.long_texts": "chunks", "data.max_length": 1024},
    "The conv-pool encoder": {"model.conv_pool_layers": 1, "data.max_length": 1028},
}


@stored("long_documents")
def fine_tune(config: ConfigDict) -> dict[str, float]:
    results, cost = run_cost(BASE, config)
    cut = results["truncation"]["scored"]
    scores = {key: results[key] for key in ("accuracy", "auc")}
    return scores | {"tokens_read": 1 - cut["tokens_cut"] / cut["tokens"]} | cost


@stored("long_documents", uses=[TFIDF])
def baseline(config: ConfigDict, name: str) -> dict[str, float]:
    data = load_holdout_data(config)
    if name == "constant":
        return metrics.best_constant(data.scored.labels, len(data.splits.classes))
    training = data.splits.training()
    model = tfidf_classifier().fit(training.texts, training.labels)
    return metrics.score(model.predict_proba(data.scored.texts), data.scored.labels)


def main() -> None:
    script.parser().parse_args()
    rows = []
    for title, overrides in STRATEGIES.items():
        config = make_config(SAMPLE | TRAINING | overrides)
        x = fine_tune(config)
        tokens = f"{config.data.max_length:,}", f"{x['tokens_read']:.0%}"
        cost = f"{x['minutes']:.1f}", f"{x['peak_gigabytes']:.1f}"
        rows.append([title, *tokens, x["accuracy"], x["auc"], *cost])
    tfidf, constant = (baseline(make_config(SAMPLE), name) for name in ("tfidf", "constant"))
    rows.append(["TF-IDF", "", "100%", tfidf["accuracy"], tfidf["auc"], "", ""])
    rows.append(["Best constant answer", "", "", constant["accuracy"], constant["auc"], "", ""])
    tokens = "Tokens at most", "Share of tokens read"
    print_table(["Strategy", *tokens, "Accuracy", "AUC", "Minutes", "Peak GB"], rows)


if __name__ == "__main__":
    script.start(main)
