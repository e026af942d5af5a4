"""Many weighted ridge regressions on the same features, by conjugate gradients.

scikit-learn's `Ridge` takes one weight for a row, and solves sparse targets one by one. Here each
fold has weights of its own, and all share every pass over the features.

Shapes: N rows, D features, K regressions, C classes.
"""

from typing import Any

import numpy as np

_TOLERANCE = 1e-3  # Of the residual's norm, relative to the targets'.
_MAX_STEPS = 60
_SHARE_BY_RATIO = 0.75
_RAREST_SHARE = 0.01  # No class is weighted up as if it were rarer.
_AT_ONCE = 64  # Regressions.


def ridge(
    features_NxD: Any,
    targets_NxK: np.ndarray,
    weights_NxK: np.ndarray,
    penalty: float,
    *,
    naive_bayes: bool = False,
    gains_Nx1: np.ndarray | float = 1,
) -> np.ndarray:
    """Returns the [D, K] whose column k minimises sum_n w_nk (g_n x_n b - t_nk)^2 + penalty |b|^2.

    The features may be sparse. There is no intercept. With `naive_bayes`, most of a feature's prior
    variance follows the size of its log count ratio, as in NB-SVM (Wang and Manning, 2012).
    """
    blocks = []
    for start in range(0, targets_NxK.shape[1], _AT_ONCE):
        targets, weights = (x[:, start : start + _AT_ONCE] for x in (targets_NxK, weights_NxK))
        variances_DxK = _variances(features_NxD, targets, weights) if naive_bayes else 1
        scaled = targets / gains_Nx1, weights * gains_Nx1**2
        blocks.append(_solve(features_NxD, *scaled, penalty, variances_DxK))
    return np.hstack(blocks)


def even_weights(truth_NxC: np.ndarray, weights_N: np.ndarray) -> np.ndarray:
    """Returns weights [N] under which all classes, but for very rare ones, count alike."""
    shares_C, classes = np.average(truth_NxC, axis=0, weights=weights_N), truth_NxC.shape[1]
    even_C = 1 / (classes * np.maximum(shares_C, min(_RAREST_SHARE, 0.1 / classes)))
    return np.asarray(weights_N * (truth_NxC @ even_C))


def _variances(features_NxD: Any, targets_NxK: np.ndarray, weights_NxK: np.ndarray) -> np.ndarray:
    lowest_K, highest_K = targets_NxK.min(axis=0), targets_NxK.max(axis=0)
    inside_NxK = (targets_NxK - lowest_K) / np.maximum(highest_K - lowest_K, 1e-9)
    has_DxN = (features_NxD > 0).T.astype(np.float32)
    counts = (1 + has_DxN @ np.float32(x * weights_NxK) for x in (inside_NxK, 1 - inside_NxK))
    ratios_DxK = np.abs(np.log(np.divide(*(x / x.sum(axis=0) for x in counts))))
    usual_K = np.average(ratios_DxK, axis=0, weights=(features_NxD**2).sum(axis=0) + 1e-12)
    return np.asarray(1 + _SHARE_BY_RATIO * (ratios_DxK / usual_K.clip(1e-12) - 1), np.float32)


def _solve(
    features_NxD: Any,
    targets_NxK: np.ndarray,
    weights_NxK: np.ndarray,
    penalty: float,
    variances_DxK: np.ndarray | int,
) -> np.ndarray:
    """Solves the dual, (R X V X' R + penalty) a = R t with R^2 = w, whose size is that of N."""

    def primal(dual_NxK: np.ndarray) -> np.ndarray:
        return np.asarray(variances_DxK * (features_NxD.T @ (roots_NxK * dual_NxK)))

    roots_NxK = np.sqrt(weights_NxK, dtype=np.float32)
    residual = roots_NxK * targets_NxK.astype(np.float32)
    dual, direction = np.zeros_like(residual), residual
    squares_K = (residual**2).sum(axis=0)
    enough_K = _TOLERANCE**2 * squares_K
    for _ in range(_MAX_STEPS):
        is_open_K = squares_K > enough_K
        if not is_open_K.any():
            break
        product = roots_NxK * (features_NxD @ primal(direction)) + penalty * direction
        step_K = _ratio(squares_K, (direction * product).sum(axis=0), is_open_K)
        dual, residual = dual + step_K * direction, residual - step_K * product
        before_K, squares_K = squares_K, (residual**2).sum(axis=0)
        direction = residual + _ratio(squares_K, before_K, is_open_K) * direction
    return primal(dual)


def _ratio(above: np.ndarray, below: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=where))
