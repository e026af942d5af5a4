"""Many weighted ridge regressions on the same features, by conjugate gradients.

scikit-learn's `Ridge` takes one weight for a row, and solves sparse targets one by one. Here each
fold and label has weights of its own, and all share every pass over the features.

Shapes: N rows, D features, K regressions.
"""

from typing import Any

import numpy as np

_TOLERANCE = 1e-3  # Of the residual's norm, relative to the targets'.
_MAX_STEPS = 60
_AT_ONCE = 64  # Regressions.


def ridge(
    features_NxD: Any, targets_NxK: np.ndarray, weights_NxK: np.ndarray, penalty: float
) -> np.ndarray:
    """Returns the [D, K] whose column k minimises sum_n w_nk (x_n . b - t_nk)^2 + penalty |b|^2.

    The features may be sparse. There is no intercept.
    """
    blocks = (slice(start, start + _AT_ONCE) for start in range(0, targets_NxK.shape[1], _AT_ONCE))
    return np.hstack(
        [_solve(features_NxD, targets_NxK[:, x], weights_NxK[:, x], penalty) for x in blocks]
    )


def _solve(
    features_NxD: Any, targets_NxK: np.ndarray, weights_NxK: np.ndarray, penalty: float
) -> np.ndarray:
    """Solves the dual, (R X X' R + penalty) a = R t with R^2 = w, whose size is that of N."""
    roots_NxK = np.sqrt(weights_NxK, dtype=np.float32)
    residual = roots_NxK * targets_NxK.astype(np.float32)
    dual, direction = np.zeros_like(residual), residual
    squares_K = (residual**2).sum(axis=0)
    enough_K = _TOLERANCE**2 * squares_K
    for _ in range(_MAX_STEPS):
        is_open_K = squares_K > enough_K
        if not is_open_K.any():
            break
        product = roots_NxK * (features_NxD @ (features_NxD.T @ (roots_NxK * direction)))
        product += penalty * direction
        step_K = _ratio(squares_K, (direction * product).sum(axis=0), is_open_K)
        dual, residual = dual + step_K * direction, residual - step_K * product
        before_K, squares_K = squares_K, (residual**2).sum(axis=0)
        direction = residual + _ratio(squares_K, before_K, is_open_K) * direction
    return np.asarray(features_NxD.T @ (roots_NxK * dual))


def _ratio(above: np.ndarray, below: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=where))
