"""Fitting the ensemble: train, calibrate, label the pool, and do both again.

Its calibration never guesses at the pool's class shares, since scores alone can't tell other shares
from a drift. It uses those that the user gives. With several labels to a text, it otherwise takes a
small step towards the source's.

Shapes: P unlabelled target texts (the pool), C classes, F folds.
"""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.data.splits import Splits
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.evaluation.predictions import (
    centred_logits,
    log_odds,
    predicted_labels,
    softmax,
    spread,
)
from lengthxfer.fitting.calibration import Fitted, bias_for_prior, lie_on_a_scale, smallest_pool
from lengthxfer.fitting.target_labels import calibrate_on_labels
from lengthxfer.inference.model import Calibration
from lengthxfer.methods.ensemble import Ensemble, OutOfFold

_SHARPNESS = 3  # Of soft labels: the deviation of their logits.
_LARGEST_STEP = 0.5  # In log-odds, towards the source's share of one of several labels.


def fit_ensemble(config: ConfigDict, splits: Splits, fold: int, method: Ensemble) -> Fitted:
    """Trains and calibrates on the labels, and then again with soft labels for the pool."""
    network, history, found = method.train(fold, ratings=bool(splits.ratings))
    ratings = bool(splits.ratings)
    if splits.ratings is None and lie_on_a_scale(found.source, splits.labelled.labels):
        ratings = True
        network, history, found = method.train(fold, ratings=True)
    calibration, about = _calibrate(config, splits, found)
    # With several labels to a text it helps the common ones at the cost of the rare.
    if config.model.self_training and len(found.pool) and not splits.multi_label:
        soft = [calibration(each) if calibration else each for each in found.pool_by_fold]
        soft_FxPxC = np.array(soft if ratings else list(map(_sharpened, soft)))
        network, history, found = method.train(fold, ratings=ratings, soft_FxPxC=soft_FxPxC)
        calibration, last = _calibrate(config, splits, found)
        about |= last
    about["views"] = found.view_weights
    if len(found.pool):
        pool_PxC = calibration(found.pool) if calibration else found.pool
        labels = predicted_labels(pool_PxC, multi_label=splits.multi_label)
        about["pool_shares"] = class_shares(labels, len(splits.classes))
    elif splits.unlabelled:
        unused = f"{len(splits.unlabelled)} unlabelled texts are too few to adapt the model to them"
        about["warnings"] = [unused, *about.get("warnings", [])]
    held_out = found.source[splits.folds[fold].validation]
    return Fitted(network, history, calibration, ratings, about, held_out)


def _calibrate(
    config: ConfigDict, splits: Splits, found: OutOfFold
) -> tuple[Calibration | None, dict[str, Any]]:
    """Returns the calibration, if any is called for, and what `TrainedModel.about` says of it."""
    calibration, given_C = None, np.array(config.model.target_shares, float)
    about: dict[str, Any] = {}
    if config.model.calibration == "unlabeled" and (len(given_C) or splits.multi_label):
        fewest = smallest_pool(1 if splits.multi_label else len(splits.classes))
        if len(found.pool) < fewest:
            reason = f"it needs {fewest} unlabelled texts, and has {len(splits.unlabelled)}"
            about["warnings"] = [f"calibration was skipped: {reason}"]
        elif len(given_C):
            total = 100 if splits.multi_label else given_C.sum()
            calibration = _to_shares(found.pool, (given_C / total).clip(max=1), splits)
            about["class_shares"] = "given"
        else:
            calibration = _towards_the_source(found.pool, splits)
            about["class_shares"] = "source"
    if splits.target:
        calibration, about["target_validation"] = calibrate_on_labels(
            found.target, splits.target, calibration, splits.class_weights
        )
    return calibration, about


def _towards_the_source(pool_PxC: np.ndarray, splits: Splits) -> Calibration:
    """Steps towards each label's share in the source. A small step overrules no clear score."""
    whole = _to_shares(pool_PxC, splits.class_prior(), splits)
    bias_C = np.clip(whole.bias, -_LARGEST_STEP, _LARGEST_STEP)
    return dataclasses.replace(whole, bias=tuple(bias_C.tolist()))


def _to_shares(pool_PxC: np.ndarray, shares_C: np.ndarray, splits: Splits) -> Calibration:
    """Returns the calibration under which each class is predicted for its share of the pool."""
    shares = tuple(shares_C.tolist())
    if splits.multi_label:
        pairs = zip(log_odds(pool_PxC).T, shares_C, strict=True)
        bias_C = -np.array([np.quantile(logits_P, 1 - share) for logits_P, share in pairs])
        # A label that no text has, or that all have, is never moved towards its threshold.
        bias_C = bias_C.clip(
            np.where(shares_C == 1, 0, -np.inf), np.where(shares_C == 0, 0, np.inf)
        )
        return Calibration(1.0, tuple(bias_C.tolist()), shares, multi_label=True)
    prior_C = np.maximum(shares_C, 1e-4)
    bias_C = bias_for_prior(centred_logits(pool_PxC), prior_C / prior_C.sum())
    bias_C += 0 if splits.class_weights is None else np.log(splits.class_weights)
    return Calibration(1.0, tuple(bias_C.tolist()), shares)


def _sharpened(probabilities_PxC: np.ndarray) -> np.ndarray:
    logits_PxC = centred_logits(probabilities_PxC)
    return softmax(_SHARPNESS * logits_PxC.shape[1] ** 0.5 * logits_PxC / spread(logits_PxC))
