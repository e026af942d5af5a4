"""A pretrained encoder on IMDb reviews of over 512 tokens. Run nothing beside it.

python -m experiments.pretrained.long_documents [dev] [test]
"""

import jax
import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax
from sklearn.model_selection import RepeatedStratifiedKFold

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.costs import run_cost
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.evaluation import metrics
from lengthxfer.fitting.fit import build_method
from lengthxfer.methods import linear_probe
from lengthxfer.tasks import classify

BASE = "imdb_best"
# A word is at least one token. Without the two sample sizes, all such reviews are used.
SAMPLE = {"config": BASE, "data.min_words": 512, "data.train_texts": 400, "data.test_texts": 300}


def residual(after: int) -> dict[str, int]:
    """Pools after some layers. Filters stay at zero without fine-tuning, so the narrowest do."""
    return {"model.conv_pool_layers": 1, "model.conv_pool_after": after, "model.conv_pool_width": 1}


CANDIDATES = {
    "12 layers, chunks of 256": {"model.pretrained_layers": None},
    "8 layers, chunks of 256": {},
    "8 layers, chunks of 512": {"model.chunk_length": 512},
}
STRATEGIES = {
    "Every token, in chunks": {},
    "With the residual conv-pool layer": residual(1),
    "With the paper's conv-pool layer": {"model.conv_pool_layers": 1},
    "The first 512 tokens": {"model.long_texts": "head", "data.max_length": 512},
}
BASELINES = {"TF-IDF": "tfidf", "NB-SVM": "nbsvm"}


@cached("long_documents_dev")
def cross_validate(config: ConfigDict) -> dict[str, float]:
    """Scores the linear probe on the 400 labelled texts, over five times ten folds."""
    splits = classify.load_data(config).splits
    method, labels_N = build_method(config, splits, None), splits.labelled.labels
    params = method.initial_params(0, jax.random.key(config.seed))
    tokens = method.scorer(params).tokens
    rows = [
        tokens.truncated(x, config.model.long_texts) for x in tokens.encode(splits.labelled.texts)
    ]
    features_NxH = linear_probe.features(method.model, params, rows, tokens.max_length)
    scores = []
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=0)
    for fitted, scored in folds.split(features_NxH, labels_N):
        head = linear_probe.fit_head(features_NxH[fitted], labels_N[fitted], len(splits.classes))
        logits = features_NxH[scored] @ head["kernel"] + head["bias"]
        scores.append(metrics.score(softmax(logits, axis=1), labels_N[scored]))
    return {key: np.mean([x[key] for x in scores]) for key in ("accuracy", "auc")}


@cached("long_documents")
def score(config: ConfigDict) -> dict[str, float]:
    results, cost = run_cost(BASE, config)
    cut = results["truncation"].get("scored", {"tokens_cut": 0, "tokens": 1})
    scores = {key: results[key] for key in ("accuracy", "auc")}
    return scores | {"tokens_read": 1 - cut["tokens_cut"] / cut["tokens"]} | cost


def dev() -> None:
    found = {x: cross_validate(make_config(SAMPLE | row)) for x, row in CANDIDATES.items()}
    rows = [[title, x["accuracy"], x["auc"]] for title, x in found.items()]
    print_table(["Cross-validated", "Accuracy", "AUC"], rows)


def test() -> None:
    linear = {"model.pretrained": "", "model.pretrained_layers": None, "train.epochs": 1}
    linear |= {"model.long_texts": "head"}  # They read every word all the same.
    systems = STRATEGIES | {title: linear | {"model.name": x} for title, x in BASELINES.items()}
    rows = []
    for title, overrides in systems.items():
        x = score(make_config(SAMPLE | overrides))
        cost = f"{x['minutes']:.1f}", f"{x['peak_gigabytes']:.1f}"
        rows.append([title, f"{x['tokens_read']:.0%}", x["accuracy"], x["auc"], *cost])
    print_table(["Strategy", "Share of tokens read", "Accuracy", "AUC", "Minutes", "Peak GB"], rows)


def main() -> None:
    tables = {"dev": dev, "test": test}
    for name in script.chosen(tables):
        tables[name]()


if __name__ == "__main__":
    script.start(main)
