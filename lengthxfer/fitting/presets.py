"""The config for a user's texts: a preset, the user's overrides, and what the texts call for."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import check_key, default_config, flat_defaults, used_keys, validate
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.keys import (
    CHANGE_NO_RESULT,
    DIRECTIONS,
    ENGLISH_ENCODER,
    ENGLISH_VECTORS,
    MULTILINGUAL_VECTORS,
    TASK_KEYS,
    one_of,
)
from lengthxfer.methods.registry import METHODS, check_method
from lengthxfer.text.profile import Profile

PRESETS = ("fast", "best")
_PRESETS_METHOD = "ensemble"
# The encoder of `best` and its layers, by whether the texts are English.
_BEST_ENCODERS = {True: (ENGLISH_ENCODER, 10), False: (MULTILINGUAL_VECTORS, None)}
_WEIGHTS = {"model.vectors", "model.pretrained", "model.teacher"}
_DATA_KEYS = ("data.direction", "data.max_length")  # The others choose among named sets.
_MAX_SENTENCES_IN_A_SHORT_TEXT = 3
_CLEARLY_LONGER = 1.25
_MIN_STEPS_IN_AN_EPOCH = 20
_log = logging.getLogger(__name__)


def task_of(overrides: Mapping[str, Any]) -> str:
    """Returns the task whose keys apply to the model that the overrides name."""
    name = overrides.get("model.name", _PRESETS_METHOD)
    one_of([key for key in METHODS if not METHODS[key].is_baseline]).check("model.name", name)
    return METHODS[name].task.split()[0]


def preset_config(preset: str, direction: str | None, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a preset with the overrides. It refuses what can't run on any texts."""
    one_of(PRESETS).check("the preset", preset)
    config, name = default_config(task_of(overrides)), overrides.get("model.name", _PRESETS_METHOD)
    if preset == "best" and name != _PRESETS_METHOD:
        raise UserError(
            f"the best preset is the {_PRESETS_METHOD}; to train {name} on an encoder, leave the "
            "preset out and set model.pretrained"
        )
    config.update_from_flattened_dict(METHODS[name].on_own_texts)
    config.model.name, config.data.name, config.train.folds = name, "", 1
    if preset == "best":
        _choose_encoder(config, overrides, is_english=True)
    for key, value in overrides.items():
        _override(config, key, value)
    if "model.name" not in overrides:
        _refuse_other_methods_keys(overrides)
    if direction:
        one_of(DIRECTIONS).check("data.direction", direction)
        if config.task == "transfer":
            config.data.direction = direction
    validate(config)
    return config


def adapt_to_texts(
    config: ConfigDict,
    splits: Splits,
    texts: Sequence[str],
    *,
    preset: str,
    language: str | None,
    given: Collection[str],
) -> list[str]:
    """Sets the keys that the user has not `given`, and returns a line on each choice."""
    labelled = Profile.of(texts)
    unlabelled = Profile.of(splits.unlabelled) if splits.unlabelled else None
    target = Profile.of(splits.target.texts) if splits.target else None
    lines = [f"Labelled texts: {labelled}"]
    if unlabelled:
        lines.append(f"Unlabelled texts: {unlabelled}")
    if target:
        lines.append(f"Labelled target texts: {target}")

    if config.task == "transfer":
        why = "as given"
        if "data.direction" not in given:
            config.data.direction, why = _direction(labelled, unlabelled or target)
        lines.append(f"Direction: {config.data.direction} ({why})")
        if "model.calibration" not in given:
            config.model.calibration = "unlabeled" if unlabelled else "none"
        elif config.model.calibration == "unlabeled" and not unlabelled:
            raise UserError("model.calibration=unlabeled needs unlabelled texts (--unlabeled)")
    elif unlabelled or "data.direction" in given:
        lines.append(f"Direction and calibration: none ({config.model.name} has neither)")

    if language:
        is_english, why = language.lower() in ("en", "eng", "english"), "as given"
    else:
        is_english = all(each.is_english for each in (labelled, unlabelled or target) if each)
        why = "the texts are clearly English" if is_english else "the texts are not clearly English"
    lines.append(f"Language: {'English' if is_english else 'multilingual'} ({why})")
    lines += choose_weights(config, preset, given, is_english=is_english)

    # On few texts an epoch is a step or two, and patience would end before learning began.
    steps_per_epoch = math.ceil(len(splits.training().texts) / config.train.batch_size)
    for key in "epochs", "patience":
        if f"train.{key}" not in given and "train.batch_size" in used_keys(config):
            config.train[key] *= math.ceil(_MIN_STEPS_IN_AN_EPOCH / steps_per_epoch)
    check_method(config)
    return lines


def _refuse_other_methods_keys(overrides: Collection[str]) -> None:
    """Whoever sets a key that only a network reads expects one, and would get none."""
    own = {key.name for key in (*TASK_KEYS["transfer"], *METHODS[_PRESETS_METHOD].keys)}
    if others := [key for key in overrides if key not in own and key not in CHANGE_NO_RESULT]:
        raise UserError(
            f"the presets have no {others[0]}; leave it out, or name a network that reads it, as "
            "with --config.model.name=letranets"
        )


def _override(config: ConfigDict, key: str, value: Any) -> None:
    check_key(key, config.task)
    is_about_sets = key.startswith("data.") and key not in _DATA_KEYS
    if is_about_sets or key == "task" or (key == "train.folds" and value != 1):
        raise UserError(f"{key} applies to python -m lengthxfer.main, not to training one model")
    try:
        config.update_from_flattened_dict({key: tuple(value) if isinstance(value, list) else value})
    except TypeError:
        example = flat_defaults(config.task)[key]
        raise UserError(f"{key} takes values like {example!r}, not {value!r}") from None


def _direction(labelled: Profile, unlabelled: Profile | None) -> tuple[str, str]:
    is_long = labelled.sentences > _MAX_SENTENCES_IN_A_SHORT_TEXT
    if not unlabelled:
        why = f"the texts average {'over' if is_long else 'at most'} three sentences"
        return "long_to_short" if is_long else "short_to_long", why
    ratio = unlabelled.words.mean() / labelled.words.mean()
    if ratio > _CLEARLY_LONGER:
        return "short_to_long", "the target texts are longer"
    if ratio < 1 / _CLEARLY_LONGER:
        return "long_to_short", "the target texts are shorter"
    return "long_to_long" if is_long else "short_to_short", "it trains on the target's length"


def _choose_encoder(config: ConfigDict, given: Collection[str], *, is_english: bool) -> None:
    """Sets the `best` preset's encoder and its depth, as far as they are not given."""
    if "model.pretrained" not in given:
        config.model.pretrained, layers = _BEST_ENCODERS[is_english]
        if "model.pretrained_layers" not in given:
            config.model.pretrained_layers = layers


def choose_weights(
    config: ConfigDict, preset: str, given: Collection[str], *, is_english: bool
) -> list[str]:
    """Sets the pretrained encoder or vectors that suit the language."""
    model = config.model
    if preset == "best":
        _choose_encoder(config, given, is_english=is_english)
    if model.name == _PRESETS_METHOD and not _WEIGHTS.intersection(given):
        model.teacher = ENGLISH_VECTORS if is_english else MULTILINGUAL_VECTORS
    if model.pretrained:
        if "model.vectors" in given and config.task == "transfer":
            _log.warning("warning: this model does not use model.vectors")
        return [f"Model: {model.name}, on {model.pretrained}"]
    if "model.vectors" not in used_keys(config):
        return []
    if "model.vectors" not in given:
        model.vectors = ENGLISH_VECTORS if is_english else MULTILINGUAL_VECTORS
    return [f"Model: {model.name}, with vectors from {model.vectors}"]
