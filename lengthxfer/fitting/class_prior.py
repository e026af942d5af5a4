"""The class shares of unlabelled texts, from their logits. Shapes as in `calibration.py`."""

import numpy as np

from lengthxfer.evaluation.logits import class_means, softmax, spread

# Nats a text. Scores are not quite Gaussian, so free shares always fit a little better.
_GAIN_FROM_MISFIT = 0.03
_LEAST_SIGNAL_TO_NOISE = 0.5
_WEAKER_SIGNALS = (0.75, 0.5, 0.0)  # Gaps between the classes, as parts of the source's.
_EM_STEPS = 200


def estimate_shares(
    source_VxC: np.ndarray, labels_V: np.ndarray, pool_PxC: np.ndarray
) -> np.ndarray:
    """The source's class shares, unless the shape of the pool's logits clearly speaks against them.

    The pool is taken for a mixture of the source's classes, scaled and shifted by an unknown
    drift. A drift moves the whole cloud, while other shares change the size of its clumps.
    """
    source_shares_C = np.bincount(labels_V) / len(labels_V)
    whiten_CxK = _telling_axes(source_VxC, labels_V)
    if not whiten_CxK.size:
        return source_shares_C
    means_CxK = class_means(source_VxC, labels_V) @ whiten_CxK
    pool_PxK = (pool_PxC - pool_PxC.mean(axis=0)) @ whiten_CxK
    start = spread(source_VxC @ whiten_CxK) / spread(pool_PxK)
    free, shares_C = _fit_mixture(pool_PxK, means_CxK, source_shares_C, start, free_shares=True)
    dimensions, count = pool_PxK.shape[1], len(pool_PxK)
    to_beat = free - _GAIN_FROM_MISFIT - dimensions * np.log(count) / (2 * count)

    def source_shares_fit(signal: float) -> bool:
        blurred_CxK = signal * means_CxK
        fit, _ = _fit_mixture(pool_PxK, blurred_CxK, source_shares_C, start, free_shares=False)
        return bool(fit >= to_beat)

    if source_shares_fit(1):
        return source_shares_C
    # One clump may be one class, or all of them run together. Only the answers can tell which.
    answered_C = np.bincount(pool_PxC.argmax(axis=1), minlength=len(shares_C)) / count
    answers_agree = abs(answered_C - shares_C).sum() < abs(answered_C - source_shares_C).sum()
    is_blurred = not answers_agree and any(map(source_shares_fit, _WEAKER_SIGNALS))
    return source_shares_C if is_blurred else shares_C


def _telling_axes(logits_VxC: np.ndarray, labels_V: np.ndarray) -> np.ndarray:
    """Fisher's discriminants [C, K] on which the classes form clumps, scaled to unit noise."""
    from scipy.linalg import eigh

    signal_VxC = class_means(logits_VxC, labels_V)[labels_V]
    between, within = (np.cov(each.T) for each in (signal_VxC, logits_VxC - signal_VxC))
    floor = 0.01 * within.diagonal().mean() + 1e-12  # Centred logits lack a dimension.
    ratios_C, axes_CxC = eigh(between, within + floor * np.eye(len(within)))
    return np.asarray(axes_CxC[:, ratios_C > _LEAST_SIGNAL_TO_NOISE])


def _fit_mixture(
    pool_PxK: np.ndarray,
    means_CxK: np.ndarray,
    shares_C: np.ndarray,
    scale: float,
    *,
    free_shares: bool,
) -> tuple[float, np.ndarray]:
    """EM for `scale * pool + shift ~ sum_c shares_c N(means_c, I)`, on a centred pool.

    Returns the mean log-likelihood, up to a constant, and the shares.
    """
    dimensions, square, shift_K = pool_PxK.shape[1], spread(pool_PxK) ** 2, shares_C @ means_CxK
    for _ in range(_EM_STEPS):
        moved_PxK = scale * pool_PxK + shift_K
        joint_PxC = moved_PxK @ means_CxK.T - (means_CxK**2).sum(axis=1) / 2 + np.log(shares_C)
        likelihood_P = np.logaddexp.reduce(joint_PxC, axis=1) - (moved_PxK**2).sum(axis=1) / 2
        likelihood = float(likelihood_P.mean() + dimensions * np.log(scale))
        members_PxC = softmax(joint_PxC)
        if free_shares:
            shares_C = (members_PxC.sum(axis=0) + 1) / (len(pool_PxK) + len(shares_C))
        expected_PxK = members_PxC @ means_CxK
        overlap = (pool_PxK * expected_PxK).sum(axis=1).mean()
        scale = (overlap + np.sqrt(overlap**2 + 4 * square * dimensions)) / (2 * square)
        shift_K = expected_PxK.mean(axis=0)
    return likelihood, shares_C


def tilted(shares_C: np.ndarray, mean: float) -> np.ndarray:
    """The shares of ratings that are nearest to `shares_C` and have this mean."""
    from scipy.optimize import brentq

    ratings_C = np.arange(len(shares_C))

    def tilt(slope: float) -> np.ndarray:
        return np.asarray(softmax(np.log(shares_C)[None] + slope * ratings_C)[0])

    mean = np.clip(mean, 1e-3, ratings_C[-1] - 1e-3)
    return tilt(brentq(lambda slope: tilt(slope) @ ratings_C - mean, -50, 50))
