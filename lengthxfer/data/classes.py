"""The classes that a user's labels make up."""

import contextlib
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.files.labels import label_key, label_name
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


def lookalike_warnings(classes: Iterable[Any]) -> list[str]:
    """Names the classes that differ only in case, spaces, letters' width or a final full stop."""
    groups = defaultdict(list)
    for name in map(str, classes):
        plain = unicodedata.normalize("NFKC", label_key(name)).casefold().rstrip(".")
        groups["".join(plain.split())].append(name)
    return [f"the labels {quoted(x)} are different classes" for x in groups.values() if len(x) > 1]


def class_finder(classes: Iterable[Any]) -> Callable[[Any], int | None]:
    """Returns a function from a label to its class's number. Case counts only if it must."""
    exact = {name: number for number, name in enumerate(classes)}
    numbers = {label_key(label_name(name)): number for name, number in exact.items()}
    folded = {name.casefold(): number for name, number in numbers.items()}
    folded = folded if len(folded) == len(numbers) else {}

    def number_of(label: Any) -> int | None:
        if label in exact:
            return exact[label]
        key = label_key(label_name(label))
        return numbers.get(key, folded.get(key.casefold()))

    return number_of


def class_names(classes: Iterable[Any]) -> list[Any]:
    """Returns the classes as strings, as all labels are in files."""
    return [label if isinstance(label, str) else label_name(label) for label in classes]


def classes_of_label_sets(label_sets: Sequence[Collection[Any]]) -> list[Any]:
    """Returns the classes of multi-label data."""
    classes = {label for labels in label_sets for label in labels}
    if not 0 < len(classes) <= MAX_CLASSES:
        raise UserError(
            f"the texts have {len(classes):,} different labels, but training needs from 1 to "
            f"{MAX_CLASSES:,}. Is that the right label column?"
        )
    if all(len(set(labels)) == len(classes) for labels in label_sets):
        raise UserError(
            f"every text has the labels {quoted(sorted(map(str, classes)))}; "
            "list only those that apply to it, by name and not as a row of 0 and 1"
        )
    return in_class_order(classes)


def in_class_order(labels: Collection[Any]) -> list[Any]:
    return sorted(labels, key=int if all(map(_is_whole_number, labels)) else None)


def rating_values(classes: Iterable[Any], *, ordinal: bool = False) -> np.ndarray | None:
    """Returns the classes as numbers, if all are. Two count only if declared to be `ordinal`."""
    with contextlib.suppress(ValueError):
        values = np.array([float(str(name).replace(",", ".")) for name in classes])
        if (ordinal or len(values) > 2) and np.isfinite(values).all():
            return values
    return None


def in_rating_order(classes: Sequence[Any]) -> list[Any]:
    if (values := rating_values(classes, ordinal=True)) is None:
        raise UserError(
            f"ordinal labels must be numbers, not {quoted(list(map(str, classes)))}; "
            "number them in their order"
        )
    return [classes[index] for index in np.argsort(values, kind="stable")]


def are_consecutive_numbers(classes: Sequence[Any]) -> bool:
    return all(map(_is_whole_number, classes)) and all(
        int(after) == int(before) + 1 for before, after in itertools.pairwise(classes)
    )


def _is_whole_number(label: Any) -> bool:
    if isinstance(label, float):  # As in a pandas column that once had a gap.
        return label.is_integer()
    return bool(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(label)))
