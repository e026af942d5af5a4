"""Finding the classes for which one sentence is enough, such as a request for a refund.

The mean over a long text would drown that sentence. All scores are out of fold, and are log-odds.

Shapes: N texts, L of which are labelled, C classes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from lengthxfer.data.classes import class_finder
from lengthxfer.errors import UserError, quoted

_FEWEST_TEXTS = 20
_LEAST_SHARE_OF_POOL = 0.02
_MOST_FOUND_BY_MEAN = {False: 0.05, True: 0.25}  # By whether a text may have several labels.
_LEAST_GAIN_IN_AUC = 0.02


def named(labels: str, classes: Sequence[Any], *, multi_label: bool) -> tuple[int, ...]:
    """Returns the classes that `model.decisive_labels` names."""
    number_of = class_finder(classes)
    if labels in ("", "none"):
        return ()
    names = [labels] if number_of(labels) is not None else labels.split(",")
    numbers = {number_of(name.strip()) for name in names}
    if None in numbers or (len(numbers) == len(classes) and not multi_label):
        raise UserError(
            f"model.decisive_labels needs some, not all, of {quoted(list(map(str, classes)))}"
        )
    return tuple(sorted(number for number in numbers if number is not None))


def shown(
    has_LxC: np.ndarray,
    whole_NxC: np.ndarray,
    top_NxC: np.ndarray,
    is_long_N: np.ndarray,
    pool: np.ndarray,
    *,
    multi_label: bool,
) -> tuple[int, ...]:
    """Returns the decisive classes, from the scores of whole texts and of their top sentences.

    The labelled texts come first, and `pool` has the rows of those that are like the target's.
    """
    known, pool = np.arange(len(has_LxC)), pool[is_long_N[pool]]
    short, long = known[~is_long_N[known]], known[is_long_N[known]]

    def is_decisive(has_L: np.ndarray, whole_N: np.ndarray, top_N: np.ndarray) -> bool:
        if _has_enough(has_L[long]):
            by_whole, by_top = (1 - roc_auc_score(has_L[long], x[long]) for x in (whole_N, top_N))
            if by_top < min(by_whole / 2, by_whole - _LEAST_GAIN_IN_AUC):
                return True
        if not _has_enough(has_L[short]):
            return False
        # A sentence is clear if it scores as the class's own texts do, and hardly any other does.
        clear = np.quantile(whole_N[short][has_L[short]], 0.25)
        with_clear, with_label = pool[top_N[pool] >= clear], long[top_N[long] >= clear]
        return bool(
            clear > max(0, np.quantile(whole_N[short][~has_L[short]], 0.998))
            and len(with_clear) >= max(_FEWEST_TEXTS / 2, _LEAST_SHARE_OF_POOL * len(pool))
            # Where more sentences merely lean to the class, the clear ones are strays too.
            and np.count_nonzero(top_N[pool] > 0) <= 2 * len(with_clear)
            # Texts that are wholly of the class would show that its sentences add up.
            and np.mean(whole_N[with_clear] > 0) < _MOST_FOUND_BY_MEAN[multi_label]
            and has_L[with_label].sum() >= len(with_label) / 2
        )

    return tuple(np.flatnonzero(list(map(is_decisive, has_LxC.T, whole_NxC.T, top_NxC.T))).tolist())


def _has_enough(has_L: np.ndarray) -> bool:
    return bool(min(has_L.sum(), (~has_L).sum()) >= _FEWEST_TEXTS)
