"""The one way to train a classifier. The tasks, the estimator and the command all call it."""

import dataclasses
import os

from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.calibration.calibrate import calibrate
from lengthxfer.config import resolved, warn_of_unused
from lengthxfer.data.classes import rating_values
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.inference.classifier import Classifier
from lengthxfer.methods.method import Method, target_of, uncalibrated
from lengthxfer.methods.registry import METHODS
from lengthxfer.storage import folder_path

Folder = str | os.PathLike[str]


def fit(
    config: ConfigDict, splits: Splits, folder: Folder, fold: int = 0, method: Method | None = None
) -> Classifier:
    """Trains the config's method on one fold of the splits, and calibrates it.

    Checkpoints and logs go to `folder`. A second call continues from them or, if the training
    has finished, only restores it. Pass the `method` from `build_method` to share its
    vocabulary and compiled steps among folds.
    """
    method = method or build_method(config, splits, folder)
    trained = method.train(fold, folder_path(folder))
    calibrated = calibrate(trained.held_out, splits, fold, target_of(config))

    are_ratings = splits.ratings or trained.found_ratings or calibrated.found_ratings
    values = rating_values(splits.classes, ordinal=True) if are_ratings else None
    about = {"lengthxfer": lengthxfer.__version__, "config": config.to_dict()}
    warnings = [*trained.warnings, *calibrated.about["warnings"]]
    return dataclasses.replace(
        uncalibrated(trained.scorer, splits),
        calibration=calibrated.calibration,
        ratings=None if values is None else values.tolist(),
        about={**about, **trained.about, **calibrated.about, "warnings": warnings},
        history=trained.history,
        held_out=trained.held_out,
    )


def build_method(config: ConfigDict, splits: Splits, folder: Folder | None = None) -> Method:
    """Builds the method for `model.name`, and writes nothing. `folder` may hold its vocabulary."""
    warn_of_unused(config)
    if len(target_of(config).shares) not in (0, classes := len(splits.classes)):
        raise UserError(f"model.target_shares needs {classes} numbers, one for each class")
    build = METHODS[config.model.name].import_build()
    method: Method = build(resolved(config), splits, folder_path(folder) if folder else None)
    return method
