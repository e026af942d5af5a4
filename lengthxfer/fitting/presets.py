"""The config for a user's texts: a preset, what the texts call for, and the user's overrides."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lengthxfer import flags
from lengthxfer.config import (
    DIRECTIONS,
    ENGLISH_VECTORS,
    MULTILINGUAL_VECTORS,
    best_config,
    check_choice,
    check_key,
    default_config,
    flat_defaults,
    validate,
    warn_of_unused,
)
from lengthxfer.data.training_set import TrainingSet
from lengthxfer.errors import UserError
from lengthxfer.fitting.calibration import smallest_pool
from lengthxfer.tasks import calibrating
from lengthxfer.tasks.methods import METHODS, check_source
from lengthxfer.tasks.sequence_methods import RECIPES
from lengthxfer.text.profile import Profile

PRESETS = ("fast", "best")
_MOST_SENTENCES_IN_A_SHORT_TEXT = 3
_CLEARLY_LONGER = 1.25
_FEWEST_STEPS_IN_AN_EPOCH = 20


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. The texts decide what is left open."""

    preset: str = "fast"
    direction: str | None = None
    language: str | None = None
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def check(self) -> ConfigDict:
        """Refuses what can't run on any texts, and returns the config so far."""
        check_choice("the preset", self.preset, PRESETS)
        task = _task_of(self.overrides.get("model.name", "letranets"))
        if self.preset == "best" and task != "transfer":
            raise UserError(f"the best preset needs one of the models {', '.join(METHODS)}")
        config = best_config() if self.preset == "best" else default_config(task)
        if self.overrides.get("model.name") == "bert":
            config = flags.load_config(str(flags.shipped_configs()["finetune_small_bert"]))
        config.data.name, config.train.folds = "", 1
        for key, value in self.overrides.items():
            check_key(key, task)
            is_about_sets = key.startswith("data.") and key not in (
                "data.direction",
                "data.max_length",
            )
            if is_about_sets or key == "task" or (key == "train.folds" and value != 1):
                raise UserError(
                    f"{key} applies to python -m lengthxfer.main, not to training one model"
                )
            try:
                config.update_from_flattened_dict(
                    {key: tuple(value) if isinstance(value, list) else value}
                )
            except TypeError:
                raise UserError(
                    f"{key} takes values like {flat_defaults(task)[key]!r}, not {value!r}"
                ) from None
        if self.direction:
            direction = self.direction.replace("-", "_")
            check_choice("data.direction", direction, DIRECTIONS)
            if task == "transfer":
                config.data.direction = direction
        validate(config)
        return config

    def settle(
        self, data: TrainingSet, texts: Sequence[str], unlabelled_texts: Sequence[str]
    ) -> tuple[ConfigDict, list[str]]:
        """The config, and lines on the texts and on each choice that they led to."""
        config, labelled = self.check(), Profile.of(texts)
        unlabelled = Profile.of(unlabelled_texts) if unlabelled_texts else None
        choices = [f"Labelled texts: {labelled}"] + [f"Unlabelled texts: {unlabelled}"] * bool(
            unlabelled
        )
        if config.task == "transfer":
            why = "as given"
            if not self.direction and "data.direction" not in self.overrides:
                config.data.direction, why = _direction(labelled, unlabelled)
            choices.append(f"Direction: {config.data.direction} ({why})")
            check_source(config)
            if "model.calibration" not in self.overrides:
                config.model.calibration = _calibration(config, unlabelled_texts, data.classes)
                if unlabelled and config.model.calibration == "pseudo":
                    choices.append("Calibration: pseudo (there are too few unlabelled texts)")
            elif config.model.calibration == "unlabeled" and not unlabelled:
                raise UserError("model.calibration=unlabeled needs unlabelled texts (--unlabeled)")
            calibrating.check(config, len(data.classes))
        elif unlabelled or self.direction:
            choices.append(f"Direction and calibration: none ({config.model.name} has neither)")

        if self.language:
            is_english, why = self.language.lower() in ("en", "eng", "english"), "as given"
        else:
            is_english = labelled.is_english and (not unlabelled or unlabelled.is_english)
            why = f"the texts are {'' if is_english else 'not '}clearly English"
        choices.append(f"Language: {'English' if is_english else 'multilingual'} ({why})")
        if self.preset == "best" and "model.pretrained" not in self.overrides:
            config.model.pretrained = best_config(english=is_english).model.pretrained
        elif self.preset == "best" and "model.pretrained_layers" not in self.overrides:
            config.model.pretrained_layers = None
        if config.model.pretrained:
            choices.append(f"Model: {config.model.name}, on {config.model.pretrained}")
            warn_of_unused(config, ["model.vectors"] if config.task == "transfer" else [])
        elif config.model.name != "bert":
            if "model.vectors" not in self.overrides:
                config.model.vectors = ENGLISH_VECTORS if is_english else MULTILINGUAL_VECTORS
            choices.append(f"Model: {config.model.name}, with vectors from {config.model.vectors}")

        # On few texts an epoch is a step or two, and patience would end before learning began.
        steps = math.ceil(len(data.training.texts) / config.train.batch_size)
        passes = math.ceil(_FEWEST_STEPS_IN_AN_EPOCH / steps)
        for key in "epochs", "patience":
            if f"train.{key}" not in self.overrides:
                config.train[key] *= passes
        return config, choices


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """The model's name decides which other keys exist."""
    names = re.findall(r"--config\.model\.name[= ](\S+)", " ".join(arguments))
    return flags.parse_overrides(arguments, _task_of(names[-1] if names else "letranets"))


def _calibration(config: ConfigDict, pool: Sequence[str], classes: Sequence[Any]) -> str:
    # On dev, pseudo-texts help a pretrained encoder, and do nothing for the CNN.
    crosses_lengths = config.data.direction in ("short_to_long", "long_to_short")
    can_stand_in = config.model.pretrained and crosses_lengths and not config.model.target_shares
    if can_stand_in and len(pool) < smallest_pool(len(classes)):
        return "pseudo"
    return "unlabeled" if pool else "none"


def _task_of(model_name: str) -> str:
    check_choice("model.name", model_name, [*METHODS, *RECIPES])
    return "transfer" if model_name in METHODS else "classify"


def _direction(labelled: Profile, unlabelled: Profile | None) -> tuple[str, str]:
    is_long = labelled.sentences > _MOST_SENTENCES_IN_A_SHORT_TEXT
    if not unlabelled:
        why = f"the texts average {'over' if is_long else 'at most'} three sentences"
        return "long_to_short" if is_long else "short_to_long", why
    ratio = unlabelled.words.mean() / labelled.words.mean()
    if ratio > _CLEARLY_LONGER:
        return "short_to_long", "the unlabelled texts are longer"
    if ratio < 1 / _CLEARLY_LONGER:
        return "long_to_short", "the unlabelled texts are shorter"
    return "long_to_long" if is_long else "short_to_short", "both are about as long"
