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
SEEDS = range(3)
SMALL_BERT_TRAINING = {
    "train.learning_rate": 1e-3,
    "model.mean_pooling": True,
    "model.dropout": 0.0,
}
PLAIN, SAME_HEAD, ENCODER = "Small BERT", "With the encoder's head alone", "With the encoder"
SAME, DOUBLE = "With the encoder, same tokens", "With the encoder, same positions"
_PRETRAINING = {"config": "pretrain_small_bert", "train.batch_size": 64, "train.steps": 14_000}
_PRETRAINING |= {"train.validate_every": 500}
# A layer that is one token wide and pools nothing mixes no tokens, but brings the encoder's head.
_ONE_WIDE = {"model.conv_pool_width": 1, "model.conv_pool_size": 1}
PRETRAININGS = {
    PLAIN: _PRETRAINING,
    SAME_HEAD: _PRETRAINING | {"model.conv_pool_layers": 1} | _ONE_WIDE,
    ENCODER: _PRETRAINING | {"model.conv_pool_layers": 1},
}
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
