"""What a network returns for some texts: its labels, and how sure it is of them."""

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
        familiarity: [texts], from 0 for gibberish to 1 for a text like the training texts.
    """

    heads: dict[str, np.ndarray]
    attention: Sequence[np.ndarray] = ()
    familiarity: np.ndarray | None = None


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
