"""What a network returns for some texts: logits, probabilities, labels, and how sure it is.

An ONNX export copies this file, so it may import neither JAX nor scikit-learn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lengthxfer.text.words import is_blank

# Stands among the heads' names for the model's own prediction. predictions.json has this key.
PREDICTION = "answer"


class Predictions(NamedTuple):
    """Probabilities [texts, classes] by head, with the model's own under `PREDICTION`.

    Attributes:
        attention: The weights of each text's segments, if they are not all equal.
    """

    heads: dict[str, np.ndarray]
    attention: Sequence[np.ndarray] = ()


def predicted_labels(probabilities_NxC: np.ndarray, *, multi_label: bool) -> np.ndarray:
    """Returns each text's likeliest class [N] or, for several labels to a text, booleans [N, C]."""
    return probabilities_NxC > 0.5 if multi_label else np.asarray(probabilities_NxC.argmax(axis=1))


def same_labels(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Returns [N]: whether each text's class, or its whole set of labels, is right."""
    return np.asarray((true == predicted).reshape(len(true), -1).all(axis=1))


def is_right(probabilities_NxC: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Returns [N]: whether each prediction is right. `true` is as in `LabelledTexts.labels`."""
    return same_labels(true, predicted_labels(probabilities_NxC, multi_label=true.ndim > 1))


def blank_answer(*, multi_label: bool) -> str:
    """Says what a blank text is given."""
    return "the training labels' shares" if multi_label else "the commonest training class"


def confidences(probabilities_NxC: np.ndarray, *, multi_label: bool) -> np.ndarray:
    """Returns [N], the probability of each text's predicted label, or of its whole set of them."""
    if multi_label:
        return np.asarray(np.maximum(probabilities_NxC, 1 - probabilities_NxC).prod(axis=1))
    return np.asarray(probabilities_NxC.max(axis=1))


def to_label_next(texts: Sequence[str], confidences_N: Sequence[float], count: int) -> list[int]:
    """Returns the indices of the least sure texts, without blank ones and copies."""
    first: dict[str, int] = {}
    for index in np.argsort(confidences_N, kind="stable").tolist():
        if len(first) < count and not is_blank(texts[index]):
            first.setdefault(texts[index], index)
    return list(first.values())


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
