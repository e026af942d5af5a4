"""Bringing what earlier releases stored up to date, on reading. Nothing else knows their formats.

A format is a list of steps, each a pure function from one version's record to the next's. To change
a format, add a step here and a fixture in `tests/fixtures/`. A step names no constant or default of
today's code, since those may change again.
"""

import dataclasses
import functools
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lengthxfer.errors import UserError

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Format:
    """A stored format, whose first step leads from version 1 to version 2."""

    steps: Sequence[Callable[[Record], Record]]

    @property
    def version(self) -> int:
        return len(self.steps) + 1

    def check(self, found: int, place: object) -> None:
        if found > self.version:
            raise UserError(
                f"{place} has format version {found}, but this release reads up to "
                f"{self.version}; upgrade lengthxfer"
            )

    def upgraded(self, record: Record, found: int, place: object) -> Record:
        """Returns a record of version `found` as this release would have written it."""
        self.check(found, place)
        return functools.reduce(lambda old, step: step(old), self.steps[found - 1 :], record)


def _unchanged(record: Record) -> Record:
    """The next version only adds fields, whose defaults suit the older records."""
    return record


def _one_reading_key(config: Record) -> Record:
    """Three keys for reading a user's files become the flags of `data.read`."""
    data = dict(config["data"])
    flags: list[str] = []
    for key in "text_column", "label_column", "encoding":
        if value := data.pop(key, ""):
            flag = f"--{key.replace('_', '-')}"
            flags += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return config | {"data": data | {"read": shlex.join(flags)}}


def _run_2(record: Record) -> Record:
    """A run's record states all its code versions, and has `data.read`."""
    if "config" not in record:  # Predictions.
        return record
    config, versions = record["config"], {"method": 1}
    named_sets = "mov_en", "res_en", "mov_ko", "demo"
    if config["task"] == "transfer" and config["data"]["name"] not in named_sets:
        versions["sentence_splitter"] = 1
    if config["task"] == "pretrain":
        versions["pretraining_rows"] = 1
    versions |= record.get("code_versions", {})
    return record | {"config": _one_reading_key(config), "code_versions": versions}


def _model_2(record: Record) -> Record:
    """A model names the version of its sentence splitter."""
    return record | {"tokens": record["tokens"] | {"splitter": 1}}


def _model_3(record: Record) -> Record:
    """A model says whether its classes are ratings, or several to a text."""
    return record | {"multi_label": False, "ratings": None}


def _model_4(record: Record) -> Record:
    """A method's own module goes by the method's name, and a preset means the ensemble.

    An ensemble has a prior. An older one's is part of its bias, so it gets an even one: an
    unfamiliar text then loses confidence, and keeps its label.
    """
    about = dict(record["about"])
    model = about.get("config", {}).get("model", {})
    if "data" in about.get("config", {}):
        about["config"] = _one_reading_key(about["config"])
    if "estimator" in about:
        about["estimator"] = _naming_the_network(about["estimator"], model)

    def renamed(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        path, _, kind = value["kind"].rpartition(".")
        fields = {name: renamed(each) for name, each in value.items()}
        return fields | {"kind": f"{model['name']}.{kind}" if path else kind}

    module = renamed(record["module"])
    if module["kind"] == "Pooling":
        module["prior"] = [0.0] * len(record["classes"])
        if record["calibration"]:  # Its bias would decide for a text that has lost confidence.
            module["usual"] = [0.0, 0.0]
    return record | {"about": about, "module": module}


def _pickle_4(state: Record) -> Record:
    """A pickle has a version of its own, every argument, and the name of any network."""
    state = {"multi_label": False, "ordinal": None} | state
    return _naming_the_network(state, state.get("about_", {}).get("config", {}).get("model", {}))


# Among an estimator's overrides, each of these once stood for a network in place of the ensemble.
_NETWORK_KEYS = {
    *("model.filter_widths", "model.filters", "model.dropout", "model.tuned_layers"),
    *("model.joint_training", "model.prediction_regularization", "model.stepwise_pretraining"),
    *("train.batch_size", "train.learning_rate", "train.optimizer", "train.schedule"),
    *("train.warmup_share", "train.learning_rate_decay", "train.weight_decay", "train.clip_norm"),
    *("train.dtype", "train.remat", "train.init_from", "train.max_norm", "train.tuning_rate"),
}


def _naming_the_network(arguments: Record, trained: Mapping[str, Any]) -> Record:
    """Spells out the network that an estimator's preset and overrides stood for, if any.

    `trained` is the `model` section of the config that it was fitted with, or empty.
    """
    given, is_best = dict(arguments["config"] or {}), arguments["preset"] == "best"
    if _NETWORK_KEYS.intersection(given) or given.get("model.calibration") == "pseudo":
        given.setdefault("model.name", "bagged_cnn" if is_best else "letranets")
    if given.get("model.name", "ensemble") == "ensemble":
        return arguments
    recipe: Record = {}
    if is_best:
        is_english = str(arguments["language"]).lower() in ("en", "eng", "english")
        encoder = "intfloat/e5-base-v2" if is_english else "sentence-transformers/LaBSE"
        recipe = {"train.learning_rate": 0.1, "train.max_norm": 0.3}
        if "model.pretrained" not in given:
            recipe["model.pretrained"] = trained.get("pretrained", encoder)
            recipe["model.pretrained_layers"] = 10
    if trained.get("calibration") == "pseudo":
        recipe["model.calibration"] = "pseudo"
    return arguments | {"preset": "fast", "config": recipe | given}


def _checkpoint_2(record: Record) -> Record:
    """A checkpoint has its arrays' checksums, and keeps the optimiser's state to the end."""
    return record | {"array_checksums": {}, "has_final_state": False}


RUN = Format([_run_2])  # A workdir's records, and a sweep's cells.
MODEL = Format([_model_2, _model_3, _model_4])
PICKLE = Format([_unchanged, _unchanged, _pickle_4])  # Its model's files are in MODEL's format.
PRETRAINED = Format([_unchanged])  # Version 1 has only BERT's own layout.
CHECKPOINT = Format([_checkpoint_2])
