"""Finding the classes for which one sentence is enough, such as a request for a refund.

The mean over a long text would drown that sentence. All scores are out of fold, and are log-odds.

Shapes: N texts, S sentences, L labelled texts, C classes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from lengthxfer.data.classes import class_finder
from lengthxfer.errors import UserError, quoted

_FEWEST_TEXTS = 20
_LEAST_SHARE_OF_POOL, _MOST_FOUND_BY_MEAN = 0.02, 0.25
_LEAST_GAIN_IN_AUC = 0.02


def named(labels: str, classes: Sequence[Any], *, multi_label: bool) -> tuple[int, ...]:
    """Returns the classes that `model.decisive_labels` names."""
    number_of = class_finder(classes)
    if number_of(labels) is None and labels in ("", "none"):
        return ()
    names = [labels] if number_of(labels) is not None else labels.split(",")
    numbers = {number_of(name.strip()) for name in names}
    if None in numbers or (len(numbers) == len(classes) and not multi_label):
        raise UserError(
            f"model.decisive_labels needs some, not all, of {quoted(list(map(str, classes)))}"
        )
    return tuple(sorted(number for number in numbers if number is not None))


def shown_by_labels(has_class_L: np.ndarray, whole_L: np.ndarray, top_L: np.ndarray) -> bool:
    """Tells whether the top sentence of labelled texts ranks them with half the errors."""
    if min(has_class_L.sum(), (~has_class_L).sum()) < _FEWEST_TEXTS:
        return False
    by_whole, by_top = (1 - roc_auc_score(has_class_L, x) for x in (whole_L, top_L))
    return bool(by_top < min(by_whole / 2, by_whole - _LEAST_GAIN_IN_AUC))


def shown_by_pool(
    has_class_L: np.ndarray, whole_L: np.ndarray, whole_N: np.ndarray, top_N: np.ndarray
) -> bool:
    """Tells whether unlabelled texts have sentences that are clearly of a class, and drown them.

    A sentence is clear if it scores as the class's own texts do, and hardly any other does.
    """
    if min(has_class_L.sum(), (~has_class_L).sum()) < _FEWEST_TEXTS:
        return False
    clear = np.quantile(whole_L[has_class_L], 0.25)
    has_clear_N = top_N >= clear
    return bool(
        clear > max(0, np.quantile(whole_L[~has_class_L], 0.998))
        and has_clear_N.sum() >= max(_FEWEST_TEXTS / 2, _LEAST_SHARE_OF_POOL * len(top_N))
        and np.mean(whole_N[has_clear_N] > 0) < _MOST_FOUND_BY_MEAN
    )
