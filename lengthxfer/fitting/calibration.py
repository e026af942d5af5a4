"""Correcting a network's scores for texts of another length. docs/transfer-paper.md has the why.

Shapes: N texts, V held-out source texts, P unlabelled target texts (the pool), C classes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.sampling import group_size
from lengthxfer.data.splits import IN_POOL_FOR_A_CLASS, Splits
from lengthxfer.errors import UserError, quoted
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.evaluation.predictions import centred_logits, class_means, softmax, spread
from lengthxfer.fitting.class_prior import estimate_prior, tilted
from lengthxfer.inference.model import Calibration, TrainedModel
from lengthxfer.training.progress import History

MIN_IN_POOL = 100
MIN_HELD_OUT_FOR_A_CLASS = 3
_LARGE_CHANGE = 0.1
_SHARPNESS = 20  # Of the softmax that stands in for an argmax, in units of the scores' spread.
_PSEUDO_TEXTS, _SHARE_OF_ONE_LABEL = 800, 0.75

Segment = TypeVar("Segment")


class Fitted(NamedTuple):
    """A trained network with its calibration.

    Attributes:
        ratings: Whether the classes were taken to lie on a scale.
        about: Entries for `TrainedModel.about`.
        held_out: As in `TrainedModel`.
    """

    network: Any
    history: History
    calibration: Calibration | None
    ratings: bool
    about: dict[str, Any]
    held_out: np.ndarray | None = None


def check_calibration(config: ConfigDict, num_classes: int | None = None) -> None:
    prior = config.model.target_shares
    if prior and config.model.calibration != "unlabeled":
        raise UserError(
            "model.target_shares needs unlabelled texts and model.calibration=unlabeled"
        )
    if prior and num_classes not in (None, len(prior)):
        raise UserError(f"model.target_shares needs {num_classes} numbers, one for each class")


def calibrate(
    config: ConfigDict, splits: Splits, fold: int, model: TrainedModel
) -> tuple[Calibration | None, list[str]]:
    """Fits the calibration that `model.calibration` asks for. Returns it, and any warnings."""
    if config.model.get("calibration", "none") == "none":
        return None, []
    validation = splits.validation(fold)
    held_out, labels = splits.segmented(validation.texts), validation.labels
    pseudo = pseudo_texts(held_out, labels, config.data.direction, (config.seed, fold))
    if config.model.calibration == "pseudo":
        pool, prior = pseudo, np.bincount(labels)
    else:
        given = config.model.target_shares
        pool, prior = splits.segmented(splits.pool()), np.array(given, float)
    if reason := shortage(len(pool), labels, splits.classes):
        return None, [f"calibration was skipped: {reason}"]

    held_out_VxC, pool_PxC = model.probabilities(held_out), model.probabilities(pool)
    ratings = lie_on_a_scale(held_out_VxC, labels) if splits.ratings is None else splits.ratings
    is_prior_known = len(prior) > 0
    calibration = fit_calibration(
        held_out_VxC,
        labels,
        pool_PxC,
        ratings=ratings,
        prior_C=prior if is_prior_known else None,
        class_weights_C=splits.class_weights,
        pseudo_QxC=model.probabilities(pseudo) if ratings and not is_prior_known else None,
    )
    if ratings or is_prior_known:
        return calibration, []
    return calibration, _large_change(pool_PxC, calibration(pool_PxC))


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


def smallest_pool(num_classes: int) -> int:
    return max(MIN_IN_POOL, IN_POOL_FOR_A_CLASS * num_classes)


def shortage(pool_size: int, labels_V: np.ndarray, classes: Sequence[Any]) -> str | None:
    """Says why there are too few texts to calibrate on, if there are."""
    if missing := [str(name) for number, name in enumerate(classes) if number not in labels_V]:
        return f"it needs held-out texts of every class, and has none of {quoted(missing)}"
    if len(labels_V) < (fewest := MIN_HELD_OUT_FOR_A_CLASS * len(classes)):
        return f"it needs {fewest} held-out texts, and has {len(labels_V)}"
    if pool_size < (fewest := smallest_pool(len(classes))):
        return f"it needs {fewest} texts, and has {pool_size}"
    return None


def lie_on_a_scale(held_out_VxC: np.ndarray, labels_V: np.ndarray) -> bool:
    """Tells whether the classes' mean logits lie along one line in order, as ratings' do."""
    if len(np.unique(labels_V)) < held_out_VxC.shape[1]:
        return False
    means_CxC = class_means(centred_logits(held_out_VxC), labels_V)
    places_CxC, lengths_C, _ = np.linalg.svd(means_CxC - means_CxC.mean(axis=0))
    count, steps = len(lengths_C), np.diff(places_CxC[:, 0])
    if_unrelated = 1 / (count - 1)  # The longest axis's share of the variance.
    is_line = lengths_C[0] ** 2 > (1 + if_unrelated) / 2 * (lengths_C**2).sum()
    return bool(count > 2 and is_line and abs(steps.sum()) > 0.8 * np.abs(steps).sum())


def fit_calibration(
    held_out_VxC: np.ndarray,
    labels_V: np.ndarray,
    pool_PxC: np.ndarray,
    *,
    ratings: bool,
    prior_C: np.ndarray | None = None,
    class_weights_C: np.ndarray | None = None,
    pseudo_QxC: np.ndarray | None = None,
) -> Calibration:
    """Fits a calibration to a model's probabilities. Without `prior_C`, it estimates the pool's.

    For ratings, the predictions for Q pseudo-texts say how far length alone moves the logits.
    """
    confidence = _inverse_temperature(centred_logits(held_out_VxC), labels_V)
    source_VxC, pool_PxC = (
        confidence * centred_logits(held_out_VxC),
        confidence * centred_logits(pool_PxC),
    )
    source_prior_C = np.bincount(labels_V) / len(labels_V)
    ratings_C = np.arange(len(source_prior_C))
    if prior_C is None and ratings:  # Neighbours overlap too much for more than their mean.
        pseudo_QxC = source_VxC if pseudo_QxC is None else confidence * centred_logits(pseudo_QxC)
        slope_C = np.linalg.lstsq(source_VxC - source_VxC.mean(axis=0), labels_V, rcond=1e-3)[0]
        shift = (pool_PxC.mean(axis=0) - pseudo_QxC.mean(axis=0)) @ slope_C
        prior_C = tilted(source_prior_C, mean=labels_V.mean() + shift)
    elif prior_C is None:
        prior_C = estimate_prior(source_VxC, labels_V, pool_PxC)
    prior_C = np.maximum(prior_C / prior_C.sum(), 1e-3 * source_prior_C)
    prior_C = prior_C / prior_C.sum()  # Under any other total, no bias matches them.
    ratio_C = prior_C / source_prior_C

    # What the source's scores would be like under the target's class prior.
    weights_V = ratio_C[labels_V]
    mean_C = np.average(source_VxC, axis=0, weights=weights_V)
    scale, variance = spread(source_VxC, weights_V) / spread(pool_PxC), None
    if ratings:
        expected_V = softmax(source_VxC + np.log(ratio_C)) @ ratings_C
        variance = max(float(np.average((expected_V - labels_V) ** 2, weights=weights_V)), 0.01)
        # Averaging over a long text removes noise. Only the signal's spread must be restored.
        explained = max(0, 1 - variance / spread(labels_V[:, None], weights_V) ** 2)
        scale = min(max(1, scale * explained**0.5), scale)
        bias_C = mean_C - scale * pool_PxC.mean(axis=0) + np.log(ratio_C)
    else:
        bias_C = bias_for_prior(scale * pool_PxC, prior_C)
        bias_C += 0 if class_weights_C is None else np.log(class_weights_C)
    bias, prior = tuple(bias_C.tolist()), tuple(prior_C.tolist())
    return Calibration(float(confidence * scale), bias, prior, variance)


def bias_for_prior(logits_PxC: np.ndarray, prior_C: np.ndarray) -> np.ndarray:
    """Finds the bias under which each class is the likeliest for its share of the texts."""
    from scipy.optimize import minimize

    mean_C, unit = logits_PxC.mean(axis=0), spread(logits_PxC) / _SHARPNESS
    sharp_PxC = (logits_PxC - mean_C) / unit

    def convex(bias_C: np.ndarray) -> tuple[float, np.ndarray]:
        value = np.logaddexp.reduce(sharp_PxC + bias_C, axis=1).mean() - bias_C @ prior_C
        return value, softmax(sharp_PxC + bias_C).mean(axis=0) - prior_C

    return np.asarray(minimize(convex, 0 * mean_C, jac=True, method="L-BFGS-B").x * unit - mean_C)


def _inverse_temperature(logits_VxC: np.ndarray, labels_V: np.ndarray) -> float:
    """Finds, as temperature scaling does, the factor on the logits that best fits the labels."""
    from scipy.optimize import minimize_scalar

    # The slight smoothing keeps the factor finite where every prediction is right.
    true_V = logits_VxC[np.arange(len(labels_V)), labels_V] * (1 - 1 / len(labels_V))

    def loss(factor: float) -> float:
        return float(np.mean(np.logaddexp.reduce(factor * logits_VxC, axis=1) - factor * true_V))

    return float(minimize_scalar(loss, bounds=(0.05, 20), method="bounded").x)


def pseudo_texts(
    documents: Sequence[Sequence[Segment]],
    labels: np.ndarray,
    direction: str,
    seed: tuple[int, ...],
) -> list[Sequence[Segment]]:
    """Draws single segments of long texts, or runs of short texts that mostly share a label."""
    random = np.random.default_rng([*seed, 2])
    if direction == "long_to_short":
        chosen = random.integers(len(documents), size=_PSEUDO_TEXTS)
        return [[documents[i][int(random.integers(len(documents[i])))]] for i in chosen]
    if direction != "short_to_long":
        return list(documents)

    def joined(label: int) -> Sequence[Segment]:
        size = group_size(random)
        alike = random.choice(np.flatnonzero(labels == label), size)
        others = random.integers(len(labels), size=size)
        chosen = np.where(random.random(size) < _SHARE_OF_ONE_LABEL, alike, others)
        return [segment for index in chosen for segment in documents[index]]

    return [joined(label) for label in np.resize(random.permutation(labels), _PSEUDO_TEXTS)]
