"""Correcting a classifier's scores for texts of another length. docs/calibration.md has the why.

Shapes: N texts, V held-out source texts, P unlabelled target texts (the pool), C classes.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from lengthxfer.evaluation.logits import centred_logits, class_means, softmax, spread
from lengthxfer.fitting.class_prior import estimate_shares, tilted

FEWEST_IN_POOL, FEWEST_IN_POOL_FOR_A_CLASS, FEWEST_HELD_OUT_FOR_A_CLASS = 100, 10, 3
_SHARPNESS = 20  # Of the softmax that stands in for an argmax, in units of the scores' spread.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """New logits are `scale * logits + bias`.

    Attributes:
        shares: The class shares that it took the target to have.
        rating_variance: For ratings. The answer is then a bell curve of this variance
            around the expected rating, so that the likeliest class is the nearest.
    """

    scale: float
    bias: tuple[float, ...]
    shares: tuple[float, ...]
    rating_variance: float | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """From its fields as JSON gives them back."""
        return cls(**{**record, "bias": tuple(record["bias"]), "shares": tuple(record["shares"])})

    def __call__(self, probabilities_NxC: np.ndarray) -> np.ndarray:
        answers_NxC = softmax(self.scale * centred_logits(probabilities_NxC) + self.bias)
        if self.rating_variance is None:
            return answers_NxC
        ratings_C = np.arange(len(self.bias))
        gaps_NxC = (answers_NxC @ ratings_C)[:, None] - ratings_C
        return softmax(-(gaps_NxC**2) / (2 * self.rating_variance))


def smallest_pool(num_classes: int) -> int:
    return max(FEWEST_IN_POOL, FEWEST_IN_POOL_FOR_A_CLASS * num_classes)


def shortage(pool_size: int, labels_V: np.ndarray, num_classes: int) -> str | None:
    """Why there are too few texts to calibrate on, if there are."""
    fewest = smallest_pool(num_classes)
    fewest_held_out = FEWEST_HELD_OUT_FOR_A_CLASS * num_classes
    if len(set(labels_V)) < num_classes or len(labels_V) < fewest_held_out:
        return f"it needs {fewest_held_out} held-out texts, and some of every class"
    return f"it needs {fewest} texts, and has {pool_size}" if pool_size < fewest else None


def lie_on_a_scale(held_out_VxC: np.ndarray, labels_V: np.ndarray) -> bool:
    """Whether the classes' mean logits lie along one line, in order: ratings, and not mere ids."""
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
    shares_C: np.ndarray | None = None,
    class_weights_C: np.ndarray | None = None,
    pseudo_QxC: np.ndarray | None = None,
) -> Calibration:
    """From the model's probabilities. Without `shares_C`, the pool's are estimated.

    For ratings, the answers on Q pseudo-texts say how far length alone moves the logits.
    """
    confidence = _best_confidence(centred_logits(held_out_VxC), labels_V)
    source_VxC, pool_PxC = (
        confidence * centred_logits(held_out_VxC),
        confidence * centred_logits(pool_PxC),
    )
    source_shares_C = np.bincount(labels_V) / len(labels_V)
    ratings_C = np.arange(len(source_shares_C))
    if shares_C is None and ratings:  # Neighbours overlap too much for more than their mean.
        pseudo_QxC = source_VxC if pseudo_QxC is None else confidence * centred_logits(pseudo_QxC)
        slope_C = np.linalg.lstsq(source_VxC - source_VxC.mean(axis=0), labels_V, rcond=1e-3)[0]
        shift = (pool_PxC.mean(axis=0) - pseudo_QxC.mean(axis=0)) @ slope_C
        shares_C = tilted(source_shares_C, mean=labels_V.mean() + shift)
    elif shares_C is None:
        shares_C = estimate_shares(source_VxC, labels_V, pool_PxC)
    shares_C = np.maximum(shares_C / shares_C.sum(), 1e-3 * source_shares_C)
    shares_C = shares_C / shares_C.sum()  # Under any other total, no bias matches them.
    ratio_C = shares_C / source_shares_C

    # What the source's scores would be like under the target's class shares.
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
        bias_C = _bias_for_shares(scale * pool_PxC, shares_C)
        bias_C += 0 if class_weights_C is None else np.log(class_weights_C)
    bias, shares = tuple(bias_C.tolist()), tuple(shares_C.tolist())
    return Calibration(float(confidence * scale), bias, shares, variance)


def _bias_for_shares(logits_PxC: np.ndarray, shares_C: np.ndarray) -> np.ndarray:
    """The bias under which each class is the likeliest for its share of the texts."""
    from scipy.optimize import minimize

    mean_C, unit = logits_PxC.mean(axis=0), spread(logits_PxC) / _SHARPNESS
    sharp_PxC = (logits_PxC - mean_C) / unit

    def convex(bias_C: np.ndarray) -> tuple[float, np.ndarray]:
        value = np.logaddexp.reduce(sharp_PxC + bias_C, axis=1).mean() - bias_C @ shares_C
        return value, softmax(sharp_PxC + bias_C).mean(axis=0) - shares_C

    return np.asarray(minimize(convex, 0 * mean_C, jac=True, method="L-BFGS-B").x * unit - mean_C)


def _best_confidence(logits_VxC: np.ndarray, labels_V: np.ndarray) -> float:
    """Temperature scaling: the factor on the logits that fits the held-out labels best."""
    from scipy.optimize import minimize_scalar

    # The slight smoothing keeps the factor finite where every answer is right.
    true_V = logits_VxC[np.arange(len(labels_V)), labels_V] * (1 - 1 / len(labels_V))

    def loss(factor: float) -> float:
        return float(np.mean(np.logaddexp.reduce(factor * logits_VxC, axis=1) - factor * true_V))

    return float(minimize_scalar(loss, bounds=(0.05, 20), method="bounded").x)
