"""Training one model on a user's texts, for the estimator and for `lengthxfer train`."""

import contextlib
import dataclasses
import hashlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.data.own_splits import ClassWeights, OwnTexts, split_own_texts
from lengthxfer.data.splits import Splits
from lengthxfer.fitting import presets
from lengthxfer.fitting.fit import build_method, fit
from lengthxfer.inference.model import TrainedModel
from lengthxfer.methods.table import METHODS
from lengthxfer.storage import cache_folder, fingerprint


@dataclasses.dataclass(frozen=True)
class Plan:
    """What will be trained.

    Attributes:
        choices: A line on each setting that was chosen from the texts.
        arguments: The estimator's arguments as JSON, so that a loaded model can be cloned.
    """

    config: ConfigDict
    splits: Splits
    choices: list[str]
    warnings: list[str]
    arguments: dict[str, Any]


def plan(
    own: OwnTexts,
    *,
    preset: str,
    direction: str | None,
    language: str | None,
    class_weight: ClassWeights,
    seed: int,
    overrides: Mapping[str, Any],
    ordinal: bool | None = None,
) -> Plan:
    """Splits the texts, and settles the config that suits them."""
    config = presets.preset_config(preset, direction, {"seed": seed, **overrides})
    given = [*overrides, "data.direction"] if direction else list(overrides)
    if own.classes is not None or own.weights is not None:
        feature = "sample_weight" if own.classes is None else "multi-label data"
        presets.require_ensemble(config, given, feature)
    splits, warnings = split_own_texts(own, class_weight, config.seed, ordinal)
    choices = presets.adapt_to_texts(
        config, splits, own.texts, preset=preset, language=language, given=given
    )
    weights: Any = class_weight
    if isinstance(weights, Mapping):  # JSON's keys would all be strings.
        weights = [[np.asarray(x).item() for x in pair] for pair in weights.items()]
    arguments = {"preset": preset, "direction": direction, "language": language}
    extra = {"class_weight": weights, "random_state": config.seed, "config": overrides or None}
    extra |= {"multi_label": splits.multi_label, "ordinal": ordinal}
    return Plan(config, splits, choices, warnings, arguments | extra)


@contextlib.contextmanager
def fitted(plan: Plan) -> Iterator[TrainedModel]:
    """Trains a model. Its checkpoints stay if the block fails, so that a repeat can continue."""
    method = build_method(plan.config, plan.splits)
    checkpoints = _checkpoint_folder(plan.config, plan.splits, method.checksums)
    checkpoints.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(checkpoints.with_suffix(".lock")):
        model = fit(plan.config, plan.splits, checkpoints, method=method)
        model.about["estimator"] = plan.arguments
        yield model
        if checkpoints.exists():  # The ensemble needs none.
            shutil.rmtree(checkpoints)


def _checkpoint_folder(config: ConfigDict, splits: Splits, checksums: Mapping[str, str]) -> Path:
    """Names a folder in the cache after all that decides the training."""
    digest = hashlib.sha256(splits.labelled.labels.tobytes())
    if splits.class_weights is not None:
        digest.update(splits.class_weights.tobytes())
    for text in splits.labelled.texts:
        digest.update(hashlib.sha256(text.encode()).digest())
    versions = lengthxfer.__version__, METHODS[config.model.name].version, splits.segmenter.version
    key = fingerprint([versions, config.to_dict(), checksums, digest.hexdigest()])
    return cache_folder() / "training" / key
