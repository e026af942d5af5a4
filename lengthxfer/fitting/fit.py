"""The one way to train a classifier. The tasks, the estimator and the command all call it."""

import dataclasses
import os
from typing import Any

from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import warn_of_unused
from lengthxfer.data.classes import rating_values
from lengthxfer.data.splits import Splits
from lengthxfer.fitting.calibration import Fitted, calibrate, check_calibration
from lengthxfer.fitting.ensemble import fit_ensemble
from lengthxfer.fitting.target_labels import calibrate_on_labels
from lengthxfer.inference.model import TrainedModel
from lengthxfer.methods.ensemble import Ensemble
from lengthxfer.methods.method import Baseline, Method
from lengthxfer.methods.table import METHODS
from lengthxfer.storage import folder_path

Folder = str | os.PathLike[str]
AnyMethod = Method | Baseline | Ensemble


def fit(
    config: ConfigDict,
    splits: Splits,
    folder: Folder,
    fold: int = 0,
    method: AnyMethod | None = None,
) -> TrainedModel:
    """Trains the config's method on one fold of the splits, and calibrates it.

    Checkpoints and logs go to `folder`. A second call continues from them or, if the training
    has finished, only restores it. Pass the `method` from `build_method` to share its
    vocabulary and compiled steps among folds.
    """
    method = method or build_method(config, splits, folder)
    if isinstance(method, Ensemble):
        fitted = fit_ensemble(config, splits, fold, method)
    else:
        fitted = _train_and_calibrate(config, splits, folder, fold, method)
    values = rating_values(splits.classes, ordinal=True) if fitted.ratings else None
    about = {"lengthxfer": lengthxfer.__version__, "config": config.to_dict(), "warnings": []}
    return dataclasses.replace(
        _model(fitted.network, splits),
        about=about | fitted.about,
        calibration=fitted.calibration,
        history=fitted.history,
        ratings=None if values is None else values.tolist(),
        held_out=fitted.held_out,
    )


def _train_and_calibrate(
    config: ConfigDict, splits: Splits, folder: Folder, fold: int, method: Method | Baseline
) -> Fitted:
    network, history = method.train(fold, folder_path(folder))
    model = _model(network, splits)
    calibration, warnings = calibrate(config, splits, fold, model)
    ratings = bool(splits.ratings or (calibration and calibration.rating_variance))
    about: dict[str, Any] = {"warnings": warnings}
    if splits.target:
        calibration, about["target_validation"] = calibrate_on_labels(
            model.probabilities(splits.target.texts),
            splits.target,
            calibration,
            splits.class_weights,
        )
    return Fitted(network, history, calibration, ratings, about)


def _model(network: Any, splits: Splits) -> TrainedModel:
    classes, prior = list(splits.classes), splits.class_prior().tolist()
    return TrainedModel(network, classes, prior, {}, multi_label=splits.multi_label)


def build_method(config: ConfigDict, splits: Splits, folder: Folder | None = None) -> AnyMethod:
    """Builds the method for `model.name`, and writes nothing. `folder` may hold its vocabulary."""
    warn_of_unused(config)
    if config.task == "transfer":
        check_calibration(config, len(splits.classes))
    build = METHODS[config.model.name].import_build()
    method: AnyMethod = build(config, splits, folder_path(folder) if folder else None)
    return method
