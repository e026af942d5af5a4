"""The config for a user's texts: a preset, the user's overrides, and what the texts call for."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import (
    best_config,
    check_key,
    default_config,
    fine_tuning_config,
    flat_defaults,
    flatten,
    validate,
)
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.fitting.calibration import smallest_pool
from lengthxfer.keys import DIRECTIONS, ENGLISH_VECTORS, MULTILINGUAL_VECTORS, one_of
from lengthxfer.methods.table import METHODS, check_method, methods_of
from lengthxfer.text.profile import Profile

PRESETS = ("fast", "best")
_DATA_KEYS = ("data.direction", "data.max_length")  # The others choose among named sets.
_MAX_SENTENCES_IN_A_SHORT_TEXT = 3
_CLEARLY_LONGER = 1.25
_MIN_STEPS_IN_AN_EPOCH = 20
_log = logging.getLogger(__name__)


def task_of(overrides: Mapping[str, Any]) -> str:
    """Returns the task whose keys apply to the model that the overrides name."""
    name = overrides.get("model.name", "ensemble")
    one_of([key for key in METHODS if not METHODS[key].is_baseline]).check("model.name", name)
    return METHODS[name].task.split()[0]


def preset_config(preset: str, direction: str | None, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a preset with the overrides. It refuses what can't run on any texts."""
    one_of(PRESETS).check("the preset", preset)
    task = task_of(overrides)
    if preset == "best" and task != "transfer":
        names = [name for name, entry in methods_of("transfer").items() if not entry.is_baseline]
        raise UserError(f"the best preset needs one of the models {', '.join(names)}")
    name = overrides.get("model.name", None if _network_keys(overrides) else "ensemble")
    if name == "bert":
        config = fine_tuning_config()
    elif name == "ensemble":
        config = default_config()
        config.model.name = name
    else:
        config = best_config() if preset == "best" else default_config(task)
    config.data.name, config.train.folds = "", 1
    if preset == "best":
        _choose_encoder(config, overrides, is_english=True)
    for key, value in overrides.items():
        _override(config, key, value)
    if direction:
        direction = direction.replace("-", "_")
        one_of(DIRECTIONS).check("data.direction", direction)
        if task == "transfer":
            config.data.direction = direction
    validate(config)
    return config


def require_ensemble(config: ConfigDict, given: Collection[str], feature: str) -> None:
    """Refuses a feature that the networks lack, and names the key that asked for a network."""
    if config.model.name != "ensemble":
        flat = flatten(config.to_dict())
        keys = (
            ["model.name"] if "model.name" in given else _network_keys({x: flat[x] for x in given})
        )
        raise UserError(f"{config.model.name} can't train on {feature}; leave out {keys[0]}")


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
            config.model.calibration = _calibration(config, splits)
            if unlabelled and config.model.calibration == "pseudo":
                lines.append("Calibration: pseudo (there are too few unlabelled texts)")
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
        if f"train.{key}" not in given and config.model.name != "ensemble":
            config.train[key] *= math.ceil(_MIN_STEPS_IN_AN_EPOCH / steps_per_epoch)
    check_method(config)
    return lines


def _network_keys(overrides: Mapping[str, Any]) -> list[str]:
    """Lists the overrides that mean something only to a network, and so ask for the paper's."""
    own = {key.name for key in METHODS["ensemble"].keys}
    names = {key.name for key in METHODS["letranets"].keys} - own - {"train.fast_path"}
    names |= {"train.batch_size", "train.learning_rate"}
    return [
        x for x in overrides if x in names or (x, overrides[x]) == ("model.calibration", "pseudo")
    ]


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
    return "long_to_long" if is_long else "short_to_short", "both are about as long"


def _calibration(config: ConfigDict, splits: Splits) -> str:
    """Chooses `model.calibration`. Without a pool, pseudo-texts help a BERT, but not the CNN."""
    crosses_lengths = config.data.direction in ("short_to_long", "long_to_short")
    is_network_on_bert = config.model.pretrained and config.model.name != "ensemble"
    can_stand_in = is_network_on_bert and crosses_lengths and not config.model.target_shares
    if can_stand_in and len(splits.unlabelled) < smallest_pool(len(splits.classes)):
        return "pseudo"
    return "unlabeled" if splits.unlabelled else "none"


def _choose_encoder(config: ConfigDict, given: Collection[str], *, is_english: bool) -> None:
    """Sets the `best` preset's encoder and its depth, as far as they are not given."""
    model, usual = config.model, best_config(english=is_english).model
    name, layers = usual.pretrained, usual.pretrained_layers
    if model.name == "ensemble" and not is_english:  # A quarter of LaBSE's size and time.
        name, layers = MULTILINGUAL_VECTORS, None
    if "model.pretrained" not in given:
        model.pretrained = name
    if "model.pretrained_layers" not in given:
        model.pretrained_layers = None if "model.pretrained" in given else layers


def choose_weights(
    config: ConfigDict, preset: str, given: Collection[str], *, is_english: bool
) -> list[str]:
    """Sets the pretrained encoder or vectors that suit the language."""
    model = config.model
    if preset == "best":
        _choose_encoder(config, given, is_english=is_english)
    if model.pretrained:
        if "model.vectors" in given and config.task == "transfer":
            _log.warning("warning: this model does not use model.vectors")
        return [f"Model: {model.name}, on {model.pretrained}"]
    if model.name == "bert":
        return []
    if "model.vectors" not in given:
        model.vectors = ENGLISH_VECTORS if is_english else MULTILINGUAL_VECTORS
    return [f"Model: {model.name}, with vectors from {model.vectors}"]
