"""What the scripts for Marzban and Crick's paper share: its sets, yardstick and pretraining."""

from collections.abc import Mapping
from typing import Any

from cells import Table, run
from ml_collections import ConfigDict

from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.data.holdout import load_holdout_data
from lengthxfer.sweeps import plan
from lengthxfer.tasks.workdir import default_folder

SETS = {
    "stackoverflow": "Stack Overflow",
    "imdb": "IMDb",
    "kindle": "Kindle",
    "newsgroups": "20 Newsgroups",
}
# Left unset, a variant would depend on which files are at hand.
VARIANTS = {"stackoverflow": "4_tags", "kindle": "2014_sample"}
# By conv-pool layers: about 45 minutes each on two cores.
PRETRAINING_STEPS = {0: 5000, 1: 9000}
_DATA_KEYS = ("name", "variant", "score_on", "min_words", "train_texts", "test_texts")


def set_row(name: str) -> dict[str, str]:
    return {"data.name": name, "data.variant": VARIANTS.get(name, "")}


def tfidf_accuracy(cell: Mapping[str, Any]) -> float:
    """On the texts of a cell, uncut."""

    def score(*values: Any) -> dict[str, float]:
        data = load_holdout_data(**dict(zip(_DATA_KEYS, values, strict=True)))
        tfidf = tfidf_classifier(characters=False).fit(data.training.texts, data.training.labels)
        return {"accuracy": tfidf.score(data.scored.texts, data.scored.labels)}

    values = (cell["config"]["data"][key] for key in _DATA_KEYS)
    return Table("encoder_tfidf").cell(score, *values)["accuracy"]


def _overrides(layers: int) -> dict[str, Any]:
    row = {"model.conv_pool_layers": layers, "train.steps": PRETRAINING_STEPS[layers]}
    return row | {"train.checkpoint_seconds": 120.0}


def pretraining_workdir(layers: int) -> str:
    return str(default_folder(*plan.configs("pretrain_small_bert", [_overrides(layers)])))


def pretrain(layers: int) -> dict[str, Any]:
    return run("pretrain_small_bert", _overrides(layers))[0]


def pretrain_for(config: ConfigDict) -> None:
    """No weights are committed, so a new clone pretrains again before it can fine-tune."""
    for layers in PRETRAINING_STEPS:
        if pretraining_workdir(layers) in (config.model.pretrained, config.model.tokenizer):
            pretrain(layers)
