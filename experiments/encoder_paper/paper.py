"""What the scripts for Marzban and Crick's paper share: its sets, baseline and pretraining."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from experiments.common.configs import make_config
from experiments.common.training import cached
from lengthxfer.methods.baselines.linear import tfidf_classifier
from lengthxfer.tasks import classify

SETS = {
    "stackoverflow": "Stack Overflow",
    "imdb": "IMDb",
    "kindle": "Kindle",
    "newsgroups": "20 Newsgroups",
}
# Left unset, a variant would depend on which files are present.
VARIANTS = {"stackoverflow": "4_tags", "kindle": "2014_sample"}
PLAIN_STEPS = 2000  # About 45 minutes of pretraining on one core.
SMALL_BERT_TRAINING = {
    "train.learning_rate": 1e-3,
    "model.mean_pooling": True,
    "model.dropout": 0.0,
}
PLAIN = "Small BERT"
SAME, DOUBLE = "With the encoder, same tokens", "With the encoder, same positions"
_DATA_KEYS = ("name", "variant", "score_on", "min_words", "train_texts", "test_texts")


def set_row(name: str) -> dict[str, str]:
    return {"data.name": name, "data.variant": VARIANTS.get(name, "")}


def tfidf_accuracy(cell: Mapping[str, Any]) -> float:
    """Returns TF-IDF's accuracy on the texts of a cell, uncut."""
    data = {f"data.{key}": cell["config"]["data"][key] for key in _DATA_KEYS}
    return _score_tfidf(make_config({"config": "imdb"} | data))["accuracy"]


@cached("encoder_tfidf")
def _score_tfidf(config: ConfigDict) -> dict[str, float]:
    data = classify.load_data(config)
    training = data.splits.training()
    tfidf = tfidf_classifier(characters=False).fit(training.texts, training.labels)
    return {"accuracy": tfidf.score(data.scored.texts, data.scored.labels)}


def pretraining_config(layers: int, plain_steps: int = PLAIN_STEPS) -> ConfigDict:
    """Returns a pretraining that takes about as long as `plain_steps` without the encoder."""
    row = {"config": "pretrain_small_bert", "model.conv_pool_layers": layers}
    row |= {"train.steps": plain_steps * 2**layers, "train.checkpoint_seconds": 120.0}
    return make_config(row)
