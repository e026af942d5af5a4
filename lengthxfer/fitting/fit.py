"""The one way to train a classifier. The tasks, the estimator and the command all call it."""

import dataclasses
import os

from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import warn_of_unused
from lengthxfer.data.splits import Splits
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.fitting.calibration import calibrate, check_calibration
from lengthxfer.inference.model import TrainedModel
from lengthxfer.methods.method import Baseline, Method
from lengthxfer.methods.table import METHODS
from lengthxfer.storage import folder_path

Folder = str | os.PathLike[str]


def fit(
    config: ConfigDict,
    splits: Splits,
    folder: Folder,
    fold: int = 0,
    method: Method | Baseline | None = None,
) -> TrainedModel:
    """Trains the config's method on one fold of the splits, and calibrates it.

    Checkpoints and logs go to `folder`. A second call continues from them or, if the training
    has finished, only restores it. Pass the `method` from `build_method` to share its
    vocabulary and compiled steps among folds.
    """
    method = method or build_method(config, splits, folder)
    network, history = method.train(fold, folder_path(folder))
    prior = class_shares(splits.labelled.labels, len(splits.classes))
    about = {"lengthxfer": lengthxfer.__version__, "config": config.to_dict()}
    model = TrainedModel(network, list(splits.classes), prior, about, history=history)
    calibration, warnings = calibrate(config, splits, fold, model)
    return dataclasses.replace(model, calibration=calibration, about=about | {"warnings": warnings})


def build_method(
    config: ConfigDict, splits: Splits, folder: Folder | None = None
) -> Method | Baseline:
    """Builds the method for `model.name`, and writes nothing. `folder` may hold its vocabulary."""
    warn_of_unused(config)
    if config.task == "transfer":
        check_calibration(config, len(splits.classes))
    build = METHODS[config.model.name].import_build()
    method: Method | Baseline = build(config, splits, folder_path(folder) if folder else None)
    return method
