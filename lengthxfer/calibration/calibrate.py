"""Fitting a classifier's calibration to its scorer's held-out probabilities.

A scorer that knows only the source's length is rescaled, under class shares that are given or else
estimated. One that already suits the target only gets a bias, and only if the shares are given:
its scores can't tell other shares from a drift. Labelled target texts then move either result.

Shapes: V validation texts, P unlabelled target texts (the pool), T labelled ones, C classes.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lengthxfer.calibration.rescaling import (
    bias_for_prior,
    fit_rescaling,
    lie_on_a_scale,
    pseudo_texts,
)
from lengthxfer.calibration.stacking import Stack, fit_stack
from lengthxfer.data.splits import IN_POOL_FOR_A_CLASS, LabelledTexts, Splits
from lengthxfer.errors import quoted
from lengthxfer.evaluation.metrics import class_shares, wilson_interval
from lengthxfer.evaluation.predictions import centred_logits, is_right, log_odds
from lengthxfer.inference.classifier import Calibration, HeldOut

MIN_IN_POOL = 100
MIN_HELD_OUT_FOR_A_CLASS = 3
_LARGE_CHANGE = 0.1  # The share of predictions that may move without a warning.
_LARGEST_STEP = 0.5  # In log-odds, towards the source's share of one of several labels.
_TARGET_FOLDS = 5
_DEVIATIONS = 0.3, 0.25  # How far a scale and a bias are expected to move. It keeps 20 labels safe.


class Target(NamedTuple):
    """What is known of the texts to be classified.

    Attributes:
        texts: What stands for them: "unlabeled" texts, "pseudo" texts, or "none".
        shares: Of their classes, in any unit; for several labels to a text, in per cent.
        direction, seed: Say how pseudo-texts are drawn.
    """

    texts: str = "none"
    shares: Sequence[float] = ()
    direction: str = ""
    seed: int = 0


class Calibrated(NamedTuple):
    """A calibration, if any was called for, and entries for `Classifier.about`."""

    calibration: Calibration | None
    about: dict[str, Any]
    found_ratings: bool = False


def calibrate(held_out: HeldOut, splits: Splits, fold: int, target: Target) -> Calibrated:
    """Fits the calibration to the target's class shares, and then to any labels that it has."""
    if target.texts == "none":
        found = Calibrated(None, {})
    elif held_out.suits_target:
        found = _shifted(held_out["pool"], splits, np.array(target.shares, float))
    else:
        found = _rescaled(held_out, splits, fold, target)
    calibration = found.calibration
    about: dict[str, Any] = {"warnings": [], **found.about}
    if splits.target:
        calibration, about["target_validation"] = fit_to_labels(
            held_out["target"], splits.target, calibration, splits.class_weights
        )
    return Calibrated(calibration, about, found.found_ratings)


def smallest_pool(num_classes: int) -> int:
    return max(MIN_IN_POOL, IN_POOL_FOR_A_CLASS * num_classes)


def _skipped(reason: str) -> Calibrated:
    return Calibrated(None, {"warnings": [f"calibration was skipped: {reason}"]})


def _rescaled(held_out: HeldOut, splits: Splits, fold: int, target: Target) -> Calibrated:
    validation = splits.validation(fold)
    documents, labels_V = splits.segmented(validation.texts), validation.labels
    pseudo = pseudo_texts(documents, labels_V, target.direction, (target.seed, fold))
    has_pool = target.texts == "unlabeled"
    if reason := shortage(len(splits.pool() if has_pool else pseudo), labels_V, splits.classes):
        return _skipped(reason)

    validation_VxC = held_out["validation"]
    pool_PxC = held_out["pool"] if has_pool else held_out.predict(pseudo)
    prior_C = np.array(target.shares, float) if has_pool else np.bincount(labels_V)
    is_prior_known = len(prior_C) > 0
    ratings = lie_on_a_scale(validation_VxC, labels_V) if splits.ratings is None else splits.ratings
    calibration = fit_rescaling(
        validation_VxC,
        labels_V,
        pool_PxC,
        ratings=ratings,
        prior_C=prior_C if is_prior_known else None,
        class_weights_C=splits.class_weights,
        pseudo_QxC=held_out.predict(pseudo) if ratings and not is_prior_known else None,
    )
    if ratings or is_prior_known:
        return Calibrated(calibration, {}, ratings)
    return Calibrated(calibration, {"warnings": _large_change(pool_PxC, calibration(pool_PxC))})


def shortage(pool_size: int, labels_V: np.ndarray, classes: Sequence[Any]) -> str | None:
    """Says why there are too few texts to rescale on, if there are."""
    if missing := [str(name) for number, name in enumerate(classes) if number not in labels_V]:
        return f"it needs held-out texts of every class, and has none of {quoted(missing)}"
    if len(labels_V) < (fewest := MIN_HELD_OUT_FOR_A_CLASS * len(classes)):
        return f"it needs {fewest} held-out texts, and has {len(labels_V)}"
    if pool_size < (fewest := smallest_pool(len(classes))):
        return f"it needs {fewest} texts, and has {pool_size}"
    return None


def _large_change(before_PxC: np.ndarray, after_PxC: np.ndarray) -> list[str]:
    """Returns a warning if the predicted classes' shares have moved far."""
    classes = before_PxC.shape[1]
    before, after = (class_shares(x.argmax(axis=1), classes) for x in (before_PxC, after_PxC))
    if np.abs(np.subtract(after, before)).sum() / 2 < _LARGE_CHANGE:
        return []
    old, new = (" / ".join(f"{share:.0%}" for share in each) for each in (before, after))
    return [
        f"calibration moved the predictions for the unlabelled texts from {old} to {new}. If the "
        "true shares are far from that, give them as model.target_shares, or set "
        "model.calibration=none"
    ]


def _shifted(pool_PxC: np.ndarray, splits: Splits, given_C: np.ndarray) -> Calibrated:
    """Meets the given shares or, for several labels to a text, steps towards the source's."""
    if not (len(given_C) or splits.multi_label):
        return Calibrated(None, {})
    fewest = smallest_pool(1 if splits.multi_label else len(splits.classes))
    if len(pool_PxC) < fewest:
        return _skipped(f"it needs {fewest} unlabelled texts, and has {len(splits.unlabelled)}")
    if len(given_C):
        shares_C = (given_C / (100 if splits.multi_label else given_C.sum())).clip(max=1)
        return Calibrated(_to_shares(pool_PxC, shares_C, splits), {"class_shares": "given"})
    whole = _to_shares(pool_PxC, splits.class_prior(), splits)
    bias_C = np.clip(whole.bias, -_LARGEST_STEP, _LARGEST_STEP)  # It overrules no clear score.
    step = dataclasses.replace(whole, bias=tuple(bias_C.tolist()))
    return Calibrated(step, {"class_shares": "source"})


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


def fit_to_labels(
    probabilities_TxC: np.ndarray,
    target: LabelledTexts,
    start: Calibration | None,
    class_weights_C: np.ndarray | None,
) -> tuple[Calibration, dict[str, Any]]:
    """Moves a calibration towards the labels. Returns it, and its cross-validated accuracy.

    The probabilities are uncalibrated, and come from a model that did not train on their text.
    """
    multi_label, truth_TxC = target.labels.ndim > 1, target.one_hot(probabilities_TxC.shape[1])
    logits_TxC = (log_odds if multi_label else centred_logits)(probabilities_TxC)
    scale, bias_C = (start.scale, start.bias) if start else (1, np.zeros(truth_TxC.shape[1]))
    weights_T = np.ones(len(truth_TxC)) if class_weights_C is None else truth_TxC @ class_weights_C

    def fitted(is_used_T: np.ndarray) -> Calibration:
        stack = fit_stack(
            logits_TxC[None],
            truth_TxC,
            weights_T * is_used_T,
            Stack(np.array([scale], float), np.array(bias_C)),
            deviations=_DEVIATIONS,
            multi_label=multi_label,
        )
        bias, shares = tuple(stack.bias_C.tolist()), tuple(truth_TxC.mean(axis=0).tolist())
        return Calibration(float(stack.weights_K[0]), bias, shares, multi_label=multi_label)

    fold_T, held_out_TxC = target.stratified(_TARGET_FOLDS), np.zeros(probabilities_TxC.shape)
    for fold in np.unique(fold_T):
        held_out_TxC[fold_T == fold] = fitted(fold_T != fold)(probabilities_TxC[fold_T == fold])
    right, count = int(is_right(held_out_TxC, target.labels).sum()), len(fold_T)
    report = {"texts": count, "accuracy": right / count, "interval": wilson_interval(right, count)}
    return fitted(np.ones(count, bool)), report
