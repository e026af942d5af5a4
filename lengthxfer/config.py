"""Every config key with its default, and the range that each must keep to."""

import difflib
import logging
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from lengthxfer.errors import UserError

__all__ = ["best_config", "default_config"]

NUM_FOLDS = 5
TASKS = ("transfer", "classify", "pretrain")
DIRECTIONS = ("short_to_long", "long_to_short", "long_to_long", "short_to_short")
ENGLISH_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_VECTORS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_ENCODER, MULTILINGUAL_ENCODER = "intfloat/e5-base-v2", "sentence-transformers/LaBSE"
_log = logging.getLogger(__name__)


def default_config(task: str = "transfer") -> ConfigDict:
    """A locked config with the keys of one task. docs/configuration.md explains them."""
    check_choice("task", task, TASKS)
    sections = {"transfer": _transfer, "classify": _classify, "pretrain": _pretrain}[task]()
    sections["train"] = _TRAIN | {"steps": placeholder(int)} | sections["train"]
    return ConfigDict({"task": task, "seed": 0, **sections}).lock()


def best_config(*, english: bool = True) -> ConfigDict:
    """The most accurate recipe for the transfer task. Only the language changes it."""
    config = default_config()
    config.model.name = "bagged_cnn"
    config.model.pretrained = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
    config.model.pretrained_layers = 10
    config.model.calibration = "unlabeled"
    config.train.learning_rate, config.train.max_norm = 0.1, 0.3
    return config


_Sections = dict[str, dict[str, Any]]
_TRAIN = {
    "folds": 1,
    "batch_size": 32,
    "parallel": "jit",
    "accumulation": 1,
    "checkpoint_seconds": 30.0,
}
_OWN_FILES = {"text_column": "", "label_column": "", "encoding": ""}  # Empty is detected.
_BERT_TRAIN = {"warmup_share": 0.1, "weight_decay": 0.01, "dtype": "float32", "remat": False}


def _transfer() -> _Sections:
    data = {
        "name": "mov_en",
        "target": "",  # Another set to score on; empty means `name`.
        "direction": "short_to_long",
        "labels": "polarity",
        "unlabeled": "",  # The pool, beside files of one's own.
        "score_on": "test",
    }
    model = {
        "name": "letranets",
        "vectors": ENGLISH_VECTORS,
        "embedding_size": 300,
        "filter_widths": (3, 4, 5),
        "filters": 100,
        "dropout": 0.5,
        "joint_training": True,
        "prediction_regularization": 0.1,
        "stepwise_pretraining": True,
        "pretrained": "",  # A BERT to encode with, in place of the vectors and the CNN.
        "pretrained_layers": placeholder(int),  # Unset: all of them.
        "tuned_layers": 0,
        "calibration": "none",
        "target_shares": (),  # In proportion, by class. Empty estimates them.
    }
    train = {
        "folds": NUM_FOLDS,
        "epochs": 10,
        "patience": 3,
        "learning_rate": 1.0,
        "max_norm": 3.0,
        "fast_path": True,
        "tuning_rate": 5e-5,
    }
    return {"data": data | _OWN_FILES, "model": model, "train": train}


def _conv_pool_and_bert() -> dict[str, Any]:
    return {
        "conv_pool_layers": placeholder(int),  # Unset: the paper's, or the checkpoint's.
        "conv_pool_width": 5,
        "conv_pool_size": 2,
        "pretrained": "",
        "tokenizer": "",  # Empty trains a WordPiece vocabulary of `vocabulary_size`.
        "vocabulary_size": 16384,
        "layers": 6,
        "hidden_size": 200,
        "heads": 10,
        "feed_forward_size": 800,
        "dropout": 0.1,
    }


def _classify() -> _Sections:
    data = {
        "name": "imdb",
        "variant": "",  # Empty takes the first that is at hand.
        "score_on": "test",
        "max_length": 950,
        "min_words": placeholder(int),  # Unset: the paper's filter for this set.
        "train_texts": placeholder(int),
        "test_texts": placeholder(int),
    }
    model = {
        "name": "encoder_lstm",
        "vectors": ENGLISH_VECTORS,
        "embedding_size": 100,
        "train_embeddings": True,
        "keep_stop_words": False,
        "word_dropout": 0.0,
        "lstm_size": 128,
        "long_texts": "head",
        "chunk_length": 256,
        "mean_pooling": False,
    }
    train = {
        "epochs": 20,
        "patience": 3,
        "learning_rate": 1e-3,
        "learning_rate_decay": 1e-3,
        "l2": 0.01,
    }
    return {
        "data": data | _OWN_FILES,
        "model": model | _conv_pool_and_bert(),
        "train": train | _BERT_TRAIN,
    }


def _pretrain() -> _Sections:
    data = {
        "name": "books",  # Or a folder of text files.
        "length": 128,
        "max_length": placeholder(int),  # Unset: as many tokens as fill the 512 positions.
        "held_out_rows": 256,
    }
    train = {
        "epochs": 2000,
        "batch_size": 16,
        "learning_rate": 1e-3,
        "long_share": 0.1,
        "validate_every": 250,
    }
    model = {"name": "bert"} | _conv_pool_and_bert()
    return {"data": data, "model": model, "train": train | _BERT_TRAIN}


_CHOICES = {
    "data.direction": DIRECTIONS,
    "data.labels": ("polarity", "fine"),
    "data.score_on": ("test", "dev"),
    "model.calibration": ("none", "pseudo", "unlabeled"),
    "model.long_texts": ("head", "head_tail", "chunks"),
    "train.parallel": ("jit", "pmap"),
    "train.dtype": ("float32", "bfloat16"),
}

_Range = tuple[str, Callable[[Any], bool]]
_POSITIVE: _Range = ("above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE: _Range = ("0 or more", lambda value: 0 <= value < math.inf)
_SHARE: _Range = ("at least 0 and below 1", lambda share: 0 <= share < 1)
_LENGTH: _Range = ("8 or more", lambda length: length >= 8)
# A number that is not listed must be above 0.
_RANGES: dict[str, _Range] = {
    "seed": ("from 0 to 2147483647", lambda seed: 0 <= seed < 2**31),
    "data.length": _LENGTH,
    "data.max_length": _LENGTH,
    "model.chunk_length": _LENGTH,
    "data.min_words": _NOT_NEGATIVE,
    "model.vectors": ("a hub model, a folder, a vector file or 'random'", bool),
    "model.filter_widths": (
        "one or more different whole numbers above 0",
        lambda widths: (
            0 < len(widths) == len(set(widths))
            and all(isinstance(width, int) and width > 0 for width in widths)
        ),
    ),
    "model.target_shares": (
        "whole numbers such as 30,70",
        lambda shares: not shares or (all(0 <= x < math.inf for x in shares) and any(shares)),
    ),
    "model.dropout": _SHARE,
    "model.word_dropout": _SHARE,
    "model.tuned_layers": _NOT_NEGATIVE,
    "model.prediction_regularization": _NOT_NEGATIVE,
    "model.conv_pool_layers": ("from 0 to 8", lambda layers: 0 <= layers <= 8),
    "train.folds": (f"from 1 to {NUM_FOLDS}", lambda folds: 1 <= folds <= NUM_FOLDS),
    "train.checkpoint_seconds": _NOT_NEGATIVE,
    "train.learning_rate_decay": _NOT_NEGATIVE,
    "train.l2": _NOT_NEGATIVE,
    "train.weight_decay": _NOT_NEGATIVE,
    "train.warmup_share": _SHARE,
    "train.long_share": _SHARE,
}


def validate(config: ConfigDict) -> None:
    """Checks each key alone. A task checks the names it looks up, and combinations."""
    values, task = flatten(config.to_dict()), config.get("task", "transfer")
    for key in values:
        check_key(key, task)
    for key, default in flat_defaults(task).items():
        value = values.get(key)
        if value is None:
            if default is not None or key not in values:
                raise UserError(f"the config has no value for {key}; start from default_config()")
        elif key in _CHOICES:
            check_choice(key, value, _CHOICES[key])
        elif key in _RANGES or type(value) in (int, float):
            wanted, holds = _RANGES.get(key, _POSITIVE)
            if not holds(value):
                raise UserError(f"{key} must be {wanted}, not {value!r}")
    if task != "transfer" and config.train.folds != 1:
        raise UserError(f"the {task} task does one run, so train.folds must be 1")


def check_key(key: str, task: str) -> None:
    keys = flat_defaults(task)
    if key in keys:
        return
    if others := [other for other in TASKS if key in flat_defaults(other)]:
        raise UserError(f"{key} belongs to the {others[0]} task, but this config's is {task}")
    same_leaf = [known for known in keys if known.split(".")[-1] == key.split(".")[-1]]
    near = same_leaf or difflib.get_close_matches(key, keys, n=1)
    hint = f"did you mean {' or '.join(near)}?" if near else "--help lists the keys"
    raise UserError(f"unknown config key {key!r}; {hint}")


def check_choice(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"{key} must be one of {', '.join(choices)}, not {value!r}")


def changed_values(config: ConfigDict) -> dict[str, Any]:
    """Those that differ from the task's defaults, by dotted key."""
    defaults = flat_defaults(config.task)
    return {
        key: value for key, value in flatten(config.to_dict()).items() if value != defaults[key]
    }


def warn_of_unused(config: ConfigDict, unused: Collection[str]) -> None:
    """Not an error, so that one sweep can cover models with and without a setting."""
    if keys := [key for key in changed_values(config) if key in unused]:
        _log.warning("warning: this model does not use %s", ", ".join(keys))


def flat_defaults(task: str) -> dict[str, Any]:
    return flatten(default_config(task).to_dict())


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key, with tuples as lists, which is how JSON gives them back."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = list(value) if isinstance(value, tuple) else value
    return flat
