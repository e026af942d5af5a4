"""Many weighted ridge regressions on the same features, by conjugate gradients.

scikit-learn's `Ridge` takes one weight for a row, and solves sparse targets one by one. Here each
fold has weights of its own, and all share every pass over the features.

Shapes: N rows, D features, K regressions.
"""

from typing import Any

import numpy as np

_TOLERANCE = 1e-3  # Of the residual's norm, relative to the targets'.
_MAX_STEPS = 60
_AT_ONCE = 64  # Regressions.


def ridge(
    features_NxD: Any,
    targets_NxK: np.ndarray,
    weights_NxK: np.ndarray,
    penalty: float,
    *,
    sparsity: float = 0,
) -> np.ndarray:
    """Returns the [D, K] whose column k minimises sum_n w_nk (x_n . b - t_nk)^2 + penalty |b|^2.

    The features may be sparse. There is no intercept. With `sparsity` it is solved a second time,
    and that share of each feature's prior variance follows the size of its first coefficient. This
    is a step towards the lasso, for a class that rests on a few words.
    """
    blocks = []
    for start in range(0, targets_NxK.shape[1], _AT_ONCE):
        targets, weights = (x[:, start : start + _AT_ONCE] for x in (targets_NxK, weights_NxK))
        found_DxK = _solve(features_NxD, targets, weights, penalty, 1)
        if sparsity:
            sizes_DxK, squares_D = np.abs(found_DxK), (features_NxD**2).T @ weights.mean(axis=1)
            usual_K = np.average(sizes_DxK, axis=0, weights=squares_D + 1e-12).astype(np.float32)
            variances_DxK = 1 - sparsity + sparsity * sizes_DxK / usual_K.clip(1e-12)
            found_DxK = _solve(features_NxD, targets, weights, penalty, variances_DxK)
        blocks.append(found_DxK)
    return np.hstack(blocks)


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
