"""Converting between logits and probabilities in NumPy, and measuring the logits' spread."""

import numpy as np


def finite_log(probabilities: np.ndarray) -> np.ndarray:
    """Returns the logarithm, with a floor: a float32 softmax can round to zero."""
    return np.asarray(np.log(np.maximum(probabilities, np.finfo(np.float32).tiny), dtype=float))


def centred_logits(probabilities_NxC: np.ndarray) -> np.ndarray:
    log_NxC = finite_log(probabilities_NxC)
    return np.asarray(log_NxC - log_NxC.mean(axis=1, keepdims=True))


def softmax(logits_NxC: np.ndarray) -> np.ndarray:
    """Turns logits into probabilities. Importing SciPy's would delay every prediction."""
    return np.asarray(np.exp(logits_NxC - np.logaddexp.reduce(logits_NxC, axis=1, keepdims=True)))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Inverts `sigmoid`, with a limit where that has rounded to 0 or 1."""
    clipped = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))


def class_means(logits_VxC: np.ndarray, labels_V: np.ndarray) -> np.ndarray:
    return np.array([logits_VxC[labels_V == x].mean(axis=0) for x in range(logits_VxC.shape[1])])


def spread(points_NxK: np.ndarray, weights_N: np.ndarray | None = None) -> float:
    """Returns the root mean square distance from the mean; never quite zero."""
    gaps_NxK = points_NxK - np.average(points_NxK, axis=0, weights=weights_N)
    return max(float(np.sqrt(np.average((gaps_NxK**2).sum(axis=1), weights=weights_N))), 1e-6)
