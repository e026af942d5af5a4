"""Rescaling a network's scores for texts of another length, and estimating their class prior.

docs/transfer-paper.md has the steps. Shapes: V held-out source texts, P unlabelled target texts
(the pool), C classes.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lengthxfer.batching.sampling import group_size
from lengthxfer.evaluation.predictions import centred_logits, class_means, softmax, spread
from lengthxfer.inference.classifier import Calibration

_SHARPNESS = 20  # Of the softmax that stands in for an argmax, in units of the scores' spread.
_PSEUDO_TEXTS, _SHARE_OF_ONE_LABEL = 800, 0.75
# Nats a text. Scores are not quite Gaussian, so a free prior always fits a little better.
_GAIN_FROM_MISFIT = 0.03
_LEAST_SIGNAL_TO_NOISE = 0.5
_WEAKER_SIGNALS = (0.75, 0.5, 0.0)  # Gaps between the classes, as parts of the source's.
_EM_STEPS = 200

Segment = TypeVar("Segment")


def fit_rescaling(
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

    For ratings, the predictions for Q pseudo-texts say how far length alone moves the logits. The
    rest of the shift is believed, so a drift that comes from style stays uncorrected.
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


def estimate_prior(
    source_VxC: np.ndarray, labels_V: np.ndarray, pool_PxC: np.ndarray
) -> np.ndarray:
    """Returns the source's class prior, unless the pool's logits clearly speak against it.

    The pool is taken for a mixture of the source's classes, scaled and shifted by an unknown
    drift. A drift moves the whole cloud, while another prior changes the sizes of its clusters.
    """
    source_prior_C = np.bincount(labels_V) / len(labels_V)
    whiten_CxK = _fisher_discriminants(source_VxC, labels_V)
    if not whiten_CxK.size:
        return source_prior_C
    means_CxK = class_means(source_VxC, labels_V) @ whiten_CxK
    pool_PxK = (pool_PxC - pool_PxC.mean(axis=0)) @ whiten_CxK
    start = spread(source_VxC @ whiten_CxK) / spread(pool_PxK)
    free, prior_C = _fit_mixture(pool_PxK, means_CxK, source_prior_C, start, free_prior=True)
    dimensions, count = pool_PxK.shape[1], len(pool_PxK)
    to_beat = free - _GAIN_FROM_MISFIT - dimensions * np.log(count) / (2 * count)

    def source_prior_fits(signal: float) -> bool:
        blurred_CxK = signal * means_CxK
        fit, _ = _fit_mixture(pool_PxK, blurred_CxK, source_prior_C, start, free_prior=False)
        return bool(fit >= to_beat)

    if source_prior_fits(1):
        return source_prior_C
    # A single cluster of logits may be one dominant class, or all classes blurred together by a
    # weaker signal. If the predicted classes don't back the new prior, test for a weaker signal.
    predicted_C = np.bincount(pool_PxC.argmax(axis=1), minlength=len(prior_C)) / count
    predictions_agree = abs(predicted_C - prior_C).sum() < abs(predicted_C - source_prior_C).sum()
    is_blurred = not predictions_agree and any(map(source_prior_fits, _WEAKER_SIGNALS))
    return source_prior_C if is_blurred else prior_C


def _fisher_discriminants(logits_VxC: np.ndarray, labels_V: np.ndarray) -> np.ndarray:
    """Returns the directions [C, K] that separate the classes, scaled to unit noise."""
    from scipy.linalg import eigh

    signal_VxC = class_means(logits_VxC, labels_V)[labels_V]
    between, within = (np.cov(each.T) for each in (signal_VxC, logits_VxC - signal_VxC))
    floor = 0.01 * within.diagonal().mean() + 1e-12  # Centred logits lack a dimension.
    ratios_C, axes_CxC = eigh(between, within + floor * np.eye(len(within)))
    return np.asarray(axes_CxC[:, ratios_C > _LEAST_SIGNAL_TO_NOISE])


def _fit_mixture(
    pool_PxK: np.ndarray,
    means_CxK: np.ndarray,
    prior_C: np.ndarray,
    scale: float,
    *,
    free_prior: bool,
) -> tuple[float, np.ndarray]:
    """Runs EM for `scale * pool + shift ~ sum_c prior_c N(means_c, I)`, on a centred pool.

    Returns the mean log-likelihood, up to a constant, and the prior.
    """
    dimensions, square, shift_K = pool_PxK.shape[1], spread(pool_PxK) ** 2, prior_C @ means_CxK
    for _ in range(_EM_STEPS):
        moved_PxK = scale * pool_PxK + shift_K
        joint_PxC = moved_PxK @ means_CxK.T - (means_CxK**2).sum(axis=1) / 2 + np.log(prior_C)
        likelihood_P = np.logaddexp.reduce(joint_PxC, axis=1) - (moved_PxK**2).sum(axis=1) / 2
        likelihood = float(likelihood_P.mean() + dimensions * np.log(scale))
        members_PxC = softmax(joint_PxC)
        if free_prior:
            prior_C = (members_PxC.sum(axis=0) + 1) / (len(pool_PxK) + len(prior_C))
        expected_PxK = members_PxC @ means_CxK
        overlap = (pool_PxK * expected_PxK).sum(axis=1).mean()
        scale = (overlap + np.sqrt(overlap**2 + 4 * square * dimensions)) / (2 * square)
        shift_K = expected_PxK.mean(axis=0)
    return likelihood, prior_C


def tilted(prior_C: np.ndarray, mean: float) -> np.ndarray:
    """Returns the prior over ratings that is nearest to `prior_C` and has this mean."""
    from scipy.optimize import brentq

    ratings_C = np.arange(len(prior_C))

    def tilt(slope: float) -> np.ndarray:
        return np.asarray(softmax(np.log(prior_C)[None] + slope * ratings_C)[0])

    mean = np.clip(mean, 1e-3, ratings_C[-1] - 1e-3)
    return tilt(brentq(lambda slope: tilt(slope) @ ratings_C - mean, -50, 50))
