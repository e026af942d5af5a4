"""Making and checking configs. `keys.py` declares their keys."""

import difflib
import logging
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from lengthxfer.errors import UserError
from lengthxfer.keys import (
    FINE_TUNING,
    SMALL_MODERN,
    TASK_KEYS,
    TINY_MODERN,
    Key,
    one_of,
)
from lengthxfer.methods.registry import METHODS, methods_of

__all__ = ["TINY_MODERN", "default_config", "fine_tuning_config", "modern_config"]

_log = logging.getLogger(__name__)


def default_config(task: str = "transfer") -> ConfigDict:
    """Returns a locked config with the keys of one task. docs/keys.md explains them."""
    config = ConfigDict({"task": task, "data": {}, "model": {}, "train": {}})
    for name, key in keys_of(task).items():
        section, _, leaf = name.rpartition(".")
        default = key.default_in(task)
        is_unset = isinstance(default, type)
        (config[section] if section else config)[leaf] = (
            placeholder(default) if is_unset else default
        )
    return config.lock()


def fine_tuning_config() -> ConfigDict:
    """Returns the config that fine-tunes a BERT in the classify task."""
    config = default_config("classify")
    config.model.name = "bert"
    config.update_from_flattened_dict(FINE_TUNING)
    return config


def modern_config(task: str) -> ConfigDict:
    """Returns our recipe for a small modern encoder, in the pretrain or the classify task."""
    config = default_config(task)
    config.update_from_flattened_dict(SMALL_MODERN)
    config.model.name, config.model.dropout = "bert", 0.0
    if task == "classify":
        config.data.max_length, config.model.long_texts = 512, "head_tail"
        config.model.word_dropout = 0.25
        config.train.epochs, config.train.batch_size, config.train.learning_rate = 3, 16, 1e-3
        return config
    config.model.conv_pool_layers = 1
    config.data.max_length, config.train.long_share = 512, 0.0
    config.train.optimizer, config.train.learning_rate = "muon", 2e-3
    config.train.mask_share, config.train.next_sentence = 0.25, False
    return config


def keys_of(task: str) -> dict[str, Key]:
    """Returns the task's own keys and those of its methods, by dotted name."""
    one_of(TASK_KEYS).check("task", task)
    of_methods = [key for entry in methods_of(task).values() for key in entry.keys]
    return {key.name: key for key in [*TASK_KEYS[task], *of_methods]}


def validate(config: ConfigDict) -> None:
    """Checks each key alone. A task checks the names it looks up, and combinations."""
    values, task = flatten(config.to_dict()), config.get("task", "transfer")
    for name in values:
        check_key(name, task)
    for name, default in flat_defaults(task).items():
        if name not in values or (values[name] is None and default is not None):
            raise UserError(f"the config has no value for {name}; start from default_config()")
    for name, key in keys_of(task).items():
        if values[name] is not None:
            key.range.check(name, values[name])
    has_probe = config.model.get("linear_probe") and config.model.pretrained
    if not (config.train.epochs or has_probe):
        raise UserError("train.epochs must be above 0, unless a pretrained BERT has a linear probe")
    if config.train.parallel == "pmap" and config.train.sharding == "fsdp":
        raise UserError("train.sharding=fsdp needs train.parallel=jit")
    if task != "transfer" and config.train.folds != 1:
        raise UserError(f"the {task} task does one run, so train.folds must be 1")


def check_key(name: str, task: str) -> None:
    """Refuses a name that is no key of the task, and suggests the nearest."""
    names = keys_of(task)
    if name in names or name == "task":
        return
    if others := [other for other in TASK_KEYS if name in keys_of(other)]:
        raise UserError(f"{name} belongs to the {others[0]} task, but this config's is {task}")
    same_leaf = [known for known in names if known.split(".")[-1] == name.split(".")[-1]]
    near = same_leaf or difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {' or '.join(near)}?" if near else "--help lists the keys"
    raise UserError(f"unknown config key {name!r}; {hint}")


def resolved(config: ConfigDict) -> ConfigDict:
    """Returns a copy in which unset keys have their method's values, and "auto" the device's."""
    copy = _with_unset_keys(config)
    if copy.train.dtype == "auto":
        from lengthxfer.ops.products import has_fast_bfloat16  # It takes hold of the devices.

        copy.train.dtype = "bfloat16" if has_fast_bfloat16() else "float32"
    return copy


def _with_unset_keys(config: ConfigDict) -> ConfigDict:
    copy, values = config.copy_and_resolve_references(), flatten(config.to_dict())
    unset = METHODS[config.model.name].unset
    copy.update_from_flattened_dict({key: x for key, x in unset.items() if values[key] is None})
    return copy


def used_keys(config: ConfigDict) -> set[str]:
    """Returns the keys that have an effect under a config's method and its other values."""
    entry, values = methods_of(config.task).get(config.model.name), _with_unset_keys(config)
    keys = [*TASK_KEYS[config.task], *(entry.keys if entry else ())]
    return {key.name for key in keys if key.used_if(values)}


def warn_of_unused(config: ConfigDict) -> None:
    """Names the changed keys that have no effect. One sweep may cover models with and without."""
    defaults, used = flat_defaults(config.task), used_keys(config)
    changed = [name for name, x in flatten(config.to_dict()).items() if x != defaults[name]]
    if unused := [name for name in changed if name not in used]:
        _log.warning("warning: this model does not use %s", ", ".join(unused))


def flat_defaults(task: str) -> dict[str, Any]:
    return flatten(default_config(task).to_dict())


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns values by dotted key, with tuples as lists, which is how JSON gives them back."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = list(value) if isinstance(value, tuple) else value
    return flat


def describe_keys(task: str) -> list[tuple[str, str, str]]:
    """Returns each key's name, its default as an override would spell it, and its help."""
    rows, methods, defaults = [], methods_of(task), flat_defaults(task)
    for name, key in keys_of(task).items():
        allowed = one_of(methods) if name == "model.name" and methods else key.range
        sentences = [key.help]
        if allowed.description:
            sentences.append(f"{allowed.description[0].upper()}{allowed.description[1:]}.")
        if key not in TASK_KEYS[task]:
            users = [k for k, entry in methods.items() if name in (x.name for x in entry.keys)]
            sentences.append(f"For {', '.join(users)}.")
        rows.append((name, _spelt(defaults[name]), " ".join(sentences)))
    return sorted(rows, key=lambda row: row[0].rpartition(".")[0])


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else str(value).lower()
