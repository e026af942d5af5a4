"""The classes that a user's labels make up."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lengthxfer.data.records.reading import quoted
from lengthxfer.errors import UserError
from lengthxfer.limits import MOST_CLASSES


def checked_classes(labels: Sequence[Any]) -> list[Any]:
    counts = Counter(labels)
    if len(counts) < 2:
        found = f"every text has the label {str(labels[0])!r}" if counts else "there is none"
        raise UserError(f"training needs labelled texts of two or more classes, but {found}")
    if len(counts) > MOST_CLASSES or (len(counts) > 20 and len(counts) > len(labels) / 2):
        raise UserError(
            f"{len(labels):,} texts have {len(counts):,} different labels, such as "
            f"{quoted(list(map(str, counts)), 3)}; the limit is {MOST_CLASSES:,} classes, with two "
            "texts each on average. Is that the right label column?"
        )
    return sorted(counts)


def consecutive_ratings(classes: Sequence[str]) -> list[str]:
    """In order, so that the distance between two classes is that between their numbers."""
    values = sorted(int(name) for name in classes if re.fullmatch(r"0|-?[1-9]\d*", name))
    if len(values) != len(classes) or values[-1] - values[0] != len(values) - 1:
        raise UserError(
            f"data.labels=fine needs consecutive whole numbers, not {quoted(list(classes))}"
        )
    return list(map(str, values))
