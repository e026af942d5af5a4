"""From a frozen encoder's token states to word vectors: centred, shorter, and of one length.

Shapes: N tokens, H hidden size, E embedding size.
"""

import numpy as np

_LENGTH = 2.0  # On dev, 1 and 4 did no better.


def fit_projection(states_NxH: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """Returns the arguments of `project`: the states' mean, and their `size` principal axes."""
    centre_H = states_NxH.mean(axis=0, dtype=np.float64)
    axes_HxE = np.linalg.eigh(np.cov(states_NxH, rowvar=False))[1][:, -size:]
    # Rounding can turn or flip an axis, but hardly moves the space that they span. So take the
    # basis of that space which is nearest to a fixed one: a resumed run must find it again.
    fixed_HxE = np.cos(np.outer(*(np.arange(1, 1 + n) for n in axes_HxE.shape)))
    left, _, right = np.linalg.svd(axes_HxE.T @ fixed_HxE)
    return {"centre": centre_H.astype("f4"), "axes": (axes_HxE @ left @ right).astype("f4")}


def project(states_NxH: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Returns the vectors [N, E]."""
    vectors_NxE = (states_NxH - centre) @ axes
    lengths_Nx1 = np.linalg.norm(vectors_NxE, axis=1, keepdims=True)
    return np.asarray(_LENGTH * vectors_NxE / np.maximum(lengths_Nx1, 1e-9))
