"""Making the configs that the scripts run."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.keys import ENGLISH_VECTORS
from lengthxfer.sweeps import plan

Row = Mapping[str, Any]  # Overrides, beside the name of the "config" that they change.
_PAPER_RECIPE = {
    "model.vector_layers": 0,
    "model.embedding_size": 300,
    "model.calibration": "none",
    "train.epochs": 10,
    "train.balance_classes": False,
    "train.averaging": 0.0,
}


def paper_recipe(name: str) -> dict[str, Any]:
    """Returns a review set's config with the paper's recipe: a table of vectors that trains."""
    vectors = {} if name == "mov_ko" else {"model.vectors": ENGLISH_VECTORS}
    return {"config": name} | _PAPER_RECIPE | vectors


def make_config(row: Row) -> ConfigDict:
    (config,) = plan.configs(None, [row])
    return config


def changed(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy of a config, with some values replaced."""
    copy = config.copy_and_resolve_references()
    copy.update_from_flattened_dict(overrides)
    return copy
