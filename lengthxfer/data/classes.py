"""The classes that a user's labels make up."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from lengthxfer.data.files.reading import label_name
from lengthxfer.errors import MAX_CLASSES, UserError, quoted


def checked_classes(labels: Sequence[Any]) -> list[Any]:
    counts = Counter(labels)
    if len(counts) < 2:
        found = f"every text has the label {str(labels[0])!r}" if counts else "there is none"
        raise UserError(f"training needs labelled texts of two or more classes, but {found}")
    if len(counts) > MAX_CLASSES or (len(counts) > 20 and len(counts) > len(labels) / 2):
        raise UserError(
            f"{len(labels):,} texts have {len(counts):,} different labels, such as "
            f"{quoted(list(map(str, counts)), 3)}; the limit is {MAX_CLASSES:,} classes, with two "
            "texts each on average. Is that the right label column?"
        )
    return in_class_order(counts)


def class_finder(classes: Iterable[Any]) -> Callable[[Any], int | None]:
    """Returns a function from a label to its class's number. Case counts only if it must."""
    numbers = {label_name(name): number for number, name in enumerate(classes)}
    folded = {name.casefold(): number for name, number in numbers.items()}
    folded = folded if len(folded) == len(numbers) else {}
    return lambda label: numbers.get(label_name(label), folded.get(label_name(label).casefold()))


def in_class_order(labels: Collection[Any]) -> list[Any]:
    return sorted(labels, key=int if all(map(_is_whole_number, labels)) else None)


def are_consecutive_numbers(classes: Sequence[Any]) -> bool:
    return all(map(_is_whole_number, classes)) and all(
        int(after) == int(before) + 1 for before, after in itertools.pairwise(classes)
    )


def _is_whole_number(label: Any) -> bool:
    if isinstance(label, float):  # As in a pandas column that once had a gap.
        return label.is_integer()
    return bool(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(label)))
