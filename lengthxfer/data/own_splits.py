"""A user's labelled texts: their classes, class weights and validation split."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.classes import (
    are_consecutive_numbers,
    checked_classes,
    class_finder,
    in_rating_order,
    lookalike_warnings,
)
from lengthxfer.data.names import class_words
from lengthxfer.data.splits import LabelledTexts, Splits, copy_key, dealt
from lengthxfer.errors import UserError, quoted
from lengthxfer.text.words import normalise

ClassWeights = str | Mapping[Any, float] | None
_HELD_OUT_EVERY = 5


@dataclasses.dataclass(frozen=True)
class OwnTexts:
    """What a user gives for training.

    Attributes:
        labels: One for each text. With `classes`, each is a collection of any number of those.
        weights: Of each labelled text, all above 0.
        classes: Of multi-label data.
        one_hot: The columns of the indicator matrix, if single labels came as one.
        descriptions: Of some labels, and perhaps empty. Without texts, these are the classes.
    """

    texts: Sequence[str]
    labels: Sequence[Any]
    unlabelled: Sequence[str] = ()
    target_texts: Sequence[str] = ()
    target_labels: Sequence[Any] = ()
    weights: Sequence[float] | None = None
    classes: list[Any] | None = None
    one_hot: list[Any] | None = None
    descriptions: Mapping[Any, str] = dataclasses.field(default_factory=dict)


def split_own_texts(
    own: OwnTexts, weights: ClassWeights = None, seed: int = 0, ordinal: bool | None = None
) -> tuple[Splits, list[str]]:
    """Holds every fifth text of a class out for validation. Returns the splits, and warnings.

    The order of the rows changes nothing, and copies of a text stay on one side. If there are
    too few texts to hold any out, the training texts serve for validation too.
    """
    multi_label = own.classes is not None
    if multi_label and (ordinal or weights):
        raise UserError(
            f"multi-label data can't {'be ordinal' if ordinal else 'have class weights'}"
        )
    classes = checked_classes(own.labels) if own.classes is None else own.classes
    if ordinal:
        classes = in_rating_order(classes)
    data = _in_shuffled_order(own.texts, own.labels, own.weights, classes, seed, multi_label)

    keys = list(map(copy_key, data.texts))
    fold_N = dealt(keys, _HELD_OUT_EVERY, None if multi_label else data.labels)
    held = fold_N == _HELD_OUT_EVERY - 1
    has_class = data.one_hot(len(classes)) > 0
    is_trained, is_validated = has_class[~held].any(axis=0), has_class[held].any(axis=0)
    is_split = held.any() if multi_label else is_validated.sum() > 1 and is_trained.all()
    training = data.take(np.flatnonzero(~held)) if is_split else data
    validation = data.take(np.flatnonzero(held)) if is_split else data

    warnings = lookalike_warnings(classes)
    if is_split and not (multi_label or is_validated.all()):
        warnings.append(
            f"with under {_HELD_OUT_EVERY} different texts, these classes are trained on but not "
            f"validated: {quoted([str(classes[i]) for i in np.flatnonzero(~is_validated)])}"
        )
    target = None
    if own.target_texts:
        given = own.target_texts, own.target_labels, None
        target = _in_shuffled_order(*given, classes, seed, multi_label)
        if copies := len(set(map(copy_key, target.texts)).intersection(keys)):
            warnings.append(
                f"{copies} of the labelled target texts are training texts too, so the accuracy "
                "on them is too high"
            )
    may_be_ratings = ordinal is None and not multi_label and are_consecutive_numbers(classes)
    unlabelled = sorted(normalise(text).strip() for text in own.unlabelled)
    labelled_too = set(map(copy_key, target.texts if target else ()))
    names = class_words(classes, _by_class(own.descriptions, classes))
    if any(own.descriptions.values()) and not all(names):
        bare = [str(label) for label, name in zip(classes, names, strict=True) if not name]
        raise UserError(f"the labels {quoted(bare)} don't say what they mean; describe them too")
    splits = Splits.of(
        classes,
        training,
        validation,
        unlabelled=[text for text in unlabelled if not (target and copy_key(text) in labelled_too)],
        class_weights=None if multi_label else class_weights(weights, classes, training.labels),
        ratings=None if may_be_ratings else bool(ordinal),
        target=target,
        names=names if all(names) else (),
    )
    return splits, warnings


def _by_class(descriptions: Mapping[Any, str], classes: list[Any]) -> dict[Any, str]:
    numbers = dict(zip(descriptions, map(class_finder(classes), descriptions), strict=True))
    if unknown := [str(label) for label, number in numbers.items() if number is None]:
        raise UserError(
            f"no training text has the label {quoted(unknown)}; add one, or leave it out of the "
            "table of labels"
        )
    return {classes[x]: descriptions[label] for label, x in numbers.items() if x is not None}


def _in_shuffled_order(
    texts: Sequence[str],
    labels: Sequence[Any],
    weights: Sequence[float] | None,
    classes: list[Any],
    seed: int,
    multi_label: bool,
) -> LabelledTexts:
    """Numbers the labels, and sorts the rows by a hash of their text."""
    number_of = class_finder(classes)

    def numbers(label: Any) -> list[int]:
        found = {each: number_of(each) for each in (label if multi_label else [label])}
        if unknown := [str(each) for each, number in found.items() if number is None]:
            raise UserError(
                f"a target text has the label {quoted(unknown)}, which no training text has "
                f"({quoted(list(map(str, classes)))}); correct it, or add that text to training"
            )
        return sorted(number for number in found.values() if number is not None)

    texts = [normalise(text).strip() for text in texts]
    weights_N = np.ones(len(texts)) if weights is None else np.divide(weights, np.mean(weights))
    keys = (_shuffle_key(text, seed) for text in texts)
    rows = sorted(zip(keys, map(numbers, labels), texts, weights_N.tolist(), strict=True))
    if multi_label:
        numbered = np.array([np.isin(range(len(classes)), row[1]) for row in rows])
    else:
        numbered = np.array([row[1][0] for row in rows], np.int32)
    weights_N = np.array([row[3] for row in rows])
    return LabelledTexts([row[2] for row in rows], numbered, None if weights is None else weights_N)


def _shuffle_key(text: str, seed: int) -> bytes:
    return hashlib.sha256(" ".join([str(seed), *text.split()]).encode()).digest()


def class_weights(given: ClassWeights, classes: list[Any], labels: np.ndarray) -> np.ndarray:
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
        weights = 1 / np.maximum(np.bincount(labels, minlength=len(classes)), 1)
    elif given is None:
        weights = np.ones(len(classes))
    else:
        raise UserError(f"class weights must be 'balanced' or given by label, not {given!r}")
    return np.asarray(weights / weights[labels].mean(), np.float32)
