"""A user's labelled texts: their classes, class weights and validation split."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.classes import are_consecutive_numbers, checked_classes
from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.errors import UserError, quoted
from lengthxfer.text.sentences import normalise

ClassWeights = str | Mapping[Any, float] | None
_HELD_OUT_EVERY = 5


def split_own_texts(
    texts: Sequence[str],
    labels: Sequence[Any],
    unlabelled: Sequence[str],
    weights: ClassWeights,
    seed: int,
) -> tuple[Splits, list[str]]:
    """Holds every fifth text of a class out for validation. Returns the splits, and warnings.

    The order of the rows changes nothing, and copies of a text stay on one side. If there are
    too few texts to hold any out, the training texts serve for validation too.
    """
    classes = checked_classes(labels)
    numbers = {label: number for number, label in enumerate(classes)}
    rows = sorted(
        (_shuffle_key(text, seed), numbers[label], text)
        for text, label in zip((normalise(text).strip() for text in texts), labels, strict=True)
    )
    data = LabelledTexts([text for *_, text in rows], np.array([x for _, x, _ in rows], np.int32))

    seen: Counter[int] = Counter()
    is_held_out: dict[bytes, bool] = {}
    for key, label, _ in rows:
        if key not in is_held_out:
            seen[label] += 1
            is_held_out[key] = seen[label] % _HELD_OUT_EVERY == 0
    held = np.array([is_held_out[key] for key, *_ in rows])
    is_split = len(set(data.labels[held])) > 1 and len(set(data.labels[~held])) == len(classes)
    training = data.take(np.flatnonzero(~held)) if is_split else data
    validation = data.take(np.flatnonzero(held)) if is_split else data

    warnings = [f"the labels {quoted(x)} are different classes" for x in _lookalikes(classes)]
    if unchecked := sorted(set(training.labels) - set(validation.labels)):
        warnings.append(
            f"with under {_HELD_OUT_EVERY} different texts, these classes are trained on but not "
            f"validated: {quoted([str(classes[number]) for number in unchecked])}"
        )
    splits = Splits.of(
        classes,
        training,
        validation,
        unlabelled=sorted(normalise(text).strip() for text in unlabelled),
        class_weights=_class_weights(weights, classes, training.labels),
        ratings=None if are_consecutive_numbers(classes) else False,
    )
    return splits, warnings


def _shuffle_key(text: str, seed: int) -> bytes:
    return hashlib.sha256(" ".join([str(seed), *text.split()]).encode()).digest()


def _lookalikes(classes: Sequence[Any]) -> list[list[str]]:
    groups = defaultdict(list)
    for name in map(str, classes):
        groups["".join(name.casefold().split())].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _class_weights(given: ClassWeights, classes: list[Any], labels: np.ndarray) -> np.ndarray:
    """Returns weights [classes] whose mean over the training texts is 1."""
    if isinstance(given, Mapping):
        if unknown := [str(label) for label in given if label not in classes]:
            known = quoted(list(map(str, classes)))
            raise UserError(f"there is a weight for {quoted(unknown)}, but the classes are {known}")
        if not all(
            isinstance(x, int | float | np.number) and 0 < x < math.inf for x in given.values()
        ):
            raise UserError("class weights must be numbers above 0")
        weights = np.array([given.get(label, 1) for label in classes], float)
    elif given == "balanced":
        weights = 1 / np.bincount(labels)
    elif given is None:
        weights = np.ones(len(classes))
    else:
        raise UserError(f"class weights must be 'balanced' or given by label, not {given!r}")
    return np.asarray(weights / weights[labels].mean(), np.float32)
