"""Correcting a classifier's scores for texts of another length. docs/calibration.md has the why.

Shapes: N texts, V held-out source texts, P unlabelled target texts (the pool), C classes.
"""

import dataclasses

import numpy as np

FEWEST_IN_POOL, FEWEST_IN_POOL_FOR_A_CLASS, FEWEST_HELD_OUT_OF_A_CLASS = 100, 10, 3
# Nats a text. Scores are not quite Gaussian, so free shares always fit a little better.
_GAIN_FROM_MISFIT = 0.03
_LEAST_SIGNAL_TO_NOISE = 0.5
_EM_STEPS = 200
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

    def __call__(self, probabilities_NxC: np.ndarray) -> np.ndarray:
        answers_NxC = _softmax(self.scale * _logits(probabilities_NxC) + self.bias)
        if self.rating_variance is None:
            return answers_NxC
        ratings_C = np.arange(len(self.bias))
        gaps_NxC = (answers_NxC @ ratings_C)[:, None] - ratings_C
        return _softmax(-(gaps_NxC**2) / (2 * self.rating_variance))


def shortage(pool_size: int, labels_V: np.ndarray, num_classes: int) -> str | None:
    """Why there are too few texts to calibrate on, if there are."""
    fewest = max(FEWEST_IN_POOL, FEWEST_IN_POOL_FOR_A_CLASS * num_classes)
    if np.bincount(labels_V, minlength=num_classes).min() < FEWEST_HELD_OUT_OF_A_CLASS:
        return f"it needs {FEWEST_HELD_OUT_OF_A_CLASS} held-out texts of every class"
    return f"it needs {fewest} texts, and has {pool_size}" if pool_size < fewest else None


def lie_on_a_scale(held_out_VxC: np.ndarray, labels_V: np.ndarray) -> bool:
    """Whether the classes' mean logits lie along one line, in order: ratings, and not mere ids."""
    means_CxC = _class_means(_logits(held_out_VxC), labels_V)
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
) -> Calibration:
    """From the model's probabilities. Without `shares_C`, the pool's are estimated."""
    source_VxC, pool_PxC = _logits(held_out_VxC), _logits(pool_PxC)
    source_shares_C = np.bincount(labels_V) / len(labels_V)
    if shares_C is None:
        shares_C = estimate_shares(source_VxC, labels_V, pool_PxC)
        if ratings:  # Neighbours overlap so much that only the mean rating can be trusted.
            shares_C = _tilted(source_shares_C, mean=shares_C @ np.arange(len(shares_C)))
    shares_C = np.maximum(shares_C / shares_C.sum(), 1e-3 * source_shares_C)
    ratio_C = shares_C / source_shares_C

    # What the source's scores would be like under the target's class shares.
    weights_V = ratio_C[labels_V]
    mean_C = np.average(source_VxC, axis=0, weights=weights_V)
    scale, variance = _spread(source_VxC, weights_V) / _spread(pool_PxC), None
    if ratings:
        expected_V = _softmax(source_VxC + np.log(ratio_C)) @ np.arange(len(shares_C))
        variance = max(float(np.average((expected_V - labels_V) ** 2, weights=weights_V)), 0.01)
        # Averaging over a long text removes noise. Only the signal's spread must be restored.
        explained = max(0, 1 - variance / _spread(labels_V[:, None], weights_V) ** 2)
        scale = min(max(1, scale * explained**0.5), scale)
        bias_C = mean_C - scale * pool_PxC.mean(axis=0) + np.log(ratio_C)
    else:
        bias_C = _bias_for_shares(scale * pool_PxC, shares_C)
        bias_C += 0 if class_weights_C is None else np.log(class_weights_C)
    return Calibration(float(scale), tuple(bias_C.tolist()), tuple(shares_C.tolist()), variance)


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
    means_CxK = _class_means(source_VxC, labels_V) @ whiten_CxK
    pool_PxK = (pool_PxC - pool_PxC.mean(axis=0)) @ whiten_CxK
    start = _spread(source_VxC @ whiten_CxK) / _spread(pool_PxK)
    same, _ = _fit_mixture(pool_PxK, means_CxK, source_shares_C, start, free_shares=False)
    free, shares_C = _fit_mixture(pool_PxK, means_CxK, source_shares_C, start, free_shares=True)
    dimensions, count = pool_PxK.shape[1], len(pool_PxK)
    by_chance = dimensions * np.log(count) / (2 * count)
    return shares_C if free - same > _GAIN_FROM_MISFIT + by_chance else source_shares_C


def _telling_axes(logits_VxC: np.ndarray, labels_V: np.ndarray) -> np.ndarray:
    """Fisher's discriminants [C, K] on which the classes form clumps, scaled to unit noise."""
    from scipy.linalg import eigh

    signal_VxC = _class_means(logits_VxC, labels_V)[labels_V]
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
    dimensions, square, shift_K = pool_PxK.shape[1], _spread(pool_PxK) ** 2, shares_C @ means_CxK
    for _ in range(_EM_STEPS):
        moved_PxK = scale * pool_PxK + shift_K
        joint_PxC = moved_PxK @ means_CxK.T - (means_CxK**2).sum(axis=1) / 2 + np.log(shares_C)
        likelihood_P = np.logaddexp.reduce(joint_PxC, axis=1) - (moved_PxK**2).sum(axis=1) / 2
        likelihood = float(likelihood_P.mean() + dimensions * np.log(scale))
        members_PxC = _softmax(joint_PxC)
        if free_shares:
            shares_C = (members_PxC.sum(axis=0) + 1) / (len(pool_PxK) + len(shares_C))
        expected_PxK = members_PxC @ means_CxK
        overlap = (pool_PxK * expected_PxK).sum(axis=1).mean()
        scale = (overlap + np.sqrt(overlap**2 + 4 * square * dimensions)) / (2 * square)
        shift_K = expected_PxK.mean(axis=0)
    return likelihood, shares_C


def _bias_for_shares(logits_PxC: np.ndarray, shares_C: np.ndarray) -> np.ndarray:
    """The bias under which each class is the likeliest for its share of the texts."""
    from scipy.optimize import minimize

    mean_C, unit = logits_PxC.mean(axis=0), _spread(logits_PxC) / _SHARPNESS
    sharp_PxC = (logits_PxC - mean_C) / unit

    def convex(bias_C: np.ndarray) -> tuple[float, np.ndarray]:
        value = np.logaddexp.reduce(sharp_PxC + bias_C, axis=1).mean() - bias_C @ shares_C
        return value, _softmax(sharp_PxC + bias_C).mean(axis=0) - shares_C

    return np.asarray(minimize(convex, 0 * mean_C, jac=True, method="L-BFGS-B").x * unit - mean_C)


def _tilted(shares_C: np.ndarray, mean: float) -> np.ndarray:
    """The shares of ratings that are nearest to `shares_C` and have this mean."""
    from scipy.optimize import brentq

    ratings_C = np.arange(len(shares_C))

    def tilt(slope: float) -> np.ndarray:
        return np.asarray(_softmax(np.log(shares_C)[None] + slope * ratings_C)[0])

    return tilt(brentq(lambda slope: tilt(slope) @ ratings_C - mean, -50, 50))


def _class_means(logits_VxC: np.ndarray, labels_V: np.ndarray) -> np.ndarray:
    return np.array([logits_VxC[labels_V == x].mean(axis=0) for x in range(logits_VxC.shape[1])])


def _spread(points_NxK: np.ndarray, weights_N: np.ndarray | None = None) -> float:
    """The root mean square distance from the mean; never quite zero."""
    gaps_NxK = points_NxK - np.average(points_NxK, axis=0, weights=weights_N)
    return max(float(np.sqrt(np.average((gaps_NxK**2).sum(axis=1), weights=weights_N))), 1e-6)


def _logits(probabilities_NxC: np.ndarray) -> np.ndarray:
    log_NxC = np.log(np.maximum(probabilities_NxC, np.finfo(np.float32).tiny), dtype=float)
    return np.asarray(log_NxC - log_NxC.mean(axis=1, keepdims=True))


def _softmax(logits_NxC: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(logits_NxC - np.logaddexp.reduce(logits_NxC, axis=1, keepdims=True)))
