"""Estimating the class prior of unlabelled texts from their logits.

Shapes as in `calibration.py`.
"""

import numpy as np

from lengthxfer.evaluation.predictions import class_means, softmax, spread

# Nats a text. Scores are not quite Gaussian, so a free prior always fits a little better.
_GAIN_FROM_MISFIT = 0.03
_LEAST_SIGNAL_TO_NOISE = 0.5
_WEAKER_SIGNALS = (0.75, 0.5, 0.0)  # Gaps between the classes, as parts of the source's.
_EM_STEPS = 200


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
