"""Every config key with its default, and the range that each must keep to."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ml_collections import ConfigDict, config_dict

from lengthxfer.errors import UserError

__all__ = ["default_config"]

NUM_FOLDS = 5
DIRECTIONS = ("short_to_long", "long_to_short", "long_to_long", "short_to_short")


def default_config() -> ConfigDict:
    """A locked config with every key at its default. docs/configuration.md explains them."""
    data = {
        "name": "mov_en",
        "target": "",  # Another set to score on; empty means `name`.
        "direction": "short_to_long",
        "labels": "polarity",
        "score_on": "test",
    }
    model = {
        "name": "letranets",
        "vectors": "sentence-transformers/all-MiniLM-L6-v2",
        "embedding_size": 300,
        "filter_widths": (3, 4, 5),
        "filters": 100,
        "dropout": 0.5,
        "joint_training": True,
        "prediction_regularization": 0.1,
        "stepwise_pretraining": True,
    }
    train = {
        "folds": NUM_FOLDS,
        "epochs": 10,
        "patience": 3,
        "steps": config_dict.placeholder(int),
        "batch_size": 32,
        "learning_rate": 1.0,
        "max_norm": 3.0,
        "parallel": "jit",
        "fast_path": True,
        "checkpoint_seconds": 30.0,
    }
    return ConfigDict({"seed": 0, "data": data, "model": model, "train": train}).lock()


_CHOICES = {
    "data.direction": DIRECTIONS,
    "data.labels": ("polarity", "fine"),
    "data.score_on": ("test", "dev"),
    "train.parallel": ("jit", "pmap"),
}

_Range = tuple[str, Callable[[Any], bool]]
_POSITIVE: _Range = ("above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE: _Range = ("0 or more", lambda value: 0 <= value < math.inf)
_RANGES: dict[str, _Range] = {
    "seed": ("from 0 to 2147483647", lambda seed: 0 <= seed < 2**31),
    "model.vectors": ("a hub model, a folder, a vector file or 'random'", bool),
    "model.embedding_size": _POSITIVE,
    "model.filter_widths": (
        "one or more different whole numbers above 0",
        lambda widths: (
            0 < len(widths) == len(set(widths))
            and all(isinstance(width, int) and width > 0 for width in widths)
        ),
    ),
    "model.filters": _POSITIVE,
    "model.dropout": ("at least 0 and below 1", lambda rate: 0 <= rate < 1),
    "model.prediction_regularization": _NOT_NEGATIVE,
    "train.folds": (f"from 1 to {NUM_FOLDS}", lambda folds: 1 <= folds <= NUM_FOLDS),
    "train.epochs": _POSITIVE,
    "train.patience": _POSITIVE,
    "train.steps": _POSITIVE,
    "train.batch_size": _POSITIVE,
    "train.learning_rate": _POSITIVE,
    "train.max_norm": _POSITIVE,
    "train.checkpoint_seconds": _NOT_NEGATIVE,
}


def validate(config: ConfigDict) -> None:
    """Checks each key alone. A task checks the names it looks up, and combinations."""
    values, defaults = flatten(config.to_dict()), flatten(default_config().to_dict())
    for key in values:
        check_key(key)
    for key, default in defaults.items():
        if values.get(key) is None and (default is not None or key not in values):
            raise UserError(f"the config has no value for {key}; start from default_config()")
    for key, choices in _CHOICES.items():
        check_choice(key, values[key], choices)
    for key, (wanted, holds) in _RANGES.items():
        if values[key] is not None and not holds(values[key]):
            raise UserError(f"{key} must be {wanted}, not {values[key]!r}")


def check_key(key: str) -> None:
    keys = flatten(default_config().to_dict())
    if key not in keys:
        same_leaf = [known for known in keys if known.split(".")[-1] == key.split(".")[-1]]
        near = same_leaf or difflib.get_close_matches(key, keys, n=1)
        hint = f"did you mean {' or '.join(near)}?" if near else "--help lists the keys"
        raise UserError(f"unknown config key {key!r}; {hint}")


def check_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"{key} must be one of {', '.join(choices)}, not {value!r}")


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key, with tuples as lists, which is how JSON gives them back."""
    flat = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = list(value) if isinstance(value, tuple) else value
    return flat
