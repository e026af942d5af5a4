"""Texts, labels and weights as Python programs hold them: lists, arrays and pandas columns."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.data.classes import class_finder, classes_of_label_sets
from lengthxfer.data.own_splits import OwnTexts
from lengthxfer.errors import MAX_CHARACTERS, MAX_CLASSES, TEXT_TOO_LONG, UserError
from lengthxfer.text.words import is_blank


def own_texts(
    X: Any, y: Any, unlabeled: Any, target: Any, sample_weight: Any, multi_label: bool
) -> OwnTexts:
    """Checks the arguments of the estimator's `fit`, and leaves out blank and weightless texts."""
    y = y if hasattr(y, "shape") else _column(y, "labels")  # An iterator can be read only once.
    matrix, classes = _indicator_matrix(y, is_declared=multi_label), None
    if matrix is not None:
        classes = list(getattr(y, "columns", range(matrix.shape[1])))
        if len(set(classes)) < len(classes) or len(classes) > MAX_CLASSES:
            raise UserError(f"an indicator matrix needs at most {MAX_CLASSES:,} distinct columns")
    elif multi_label:
        classes = classes_of_label_sets(_label_sets(y, None))

    def rows(X: Any, y: Any, weights: Any) -> list[tuple[str, Any, float]]:
        found = texts(X)
        labels = (
            _labels(y)
            if classes is None
            else _label_sets(y, classes if matrix is not None else None)
        )
        weights = [1.0] * len(found) if weights is None else sample_weights(weights, len(found))
        if len(labels) != len(found):
            raise UserError(f"there are {len(found)} texts but {len(labels)} labels")
        if blank := sum(map(is_blank, found)):
            warnings.warn(f"skipped {blank} blank texts", stacklevel=4)
        every = zip(found, labels, weights, strict=True)
        return [row for row in every if row[2] and not is_blank(row[0])]

    if target is not None and not (isinstance(target, tuple | list) and len(target) == 2):
        raise UserError("target_labeled must be a pair: the texts, and their labels")
    source, others = rows(X, y, sample_weight), rows(target[0], target[1], None) if target else []
    if not source and classes:
        raise UserError("training needs labelled texts, but there is none")
    one_hot = None
    if classes and not multi_label and all(len(row[1]) == 1 for row in source + others):
        one_hot, classes = classes, None
        source, others = ([(a, b[0], c) for a, b, c in each] for each in (source, others))
    weights = [weight for *_, weight in source]
    return OwnTexts(
        [text for text, *_ in source],
        [label for _, label, _ in source],
        unlabelled=[] if unlabeled is None else [x for x in texts(unlabeled) if not is_blank(x)],
        target_texts=[text for text, *_ in others],
        target_labels=[label for _, label, _ in others],
        weights=weights if len(set(weights)) > 1 else None,
        classes=classes,
        one_hot=one_hot,
    )


def descriptions(labels: Any) -> dict[Any, str]:
    """Checks a list of labels, or a mapping from labels to their descriptions."""
    if isinstance(labels, Mapping):
        return dict(zip(_labels(list(labels)), texts(list(labels.values())), strict=True))
    return dict.fromkeys([] if labels is None else _labels(labels), "")


def numbered(y: Any, classes: Sequence[Any], *, multi_label: bool) -> np.ndarray:
    """Returns class numbers [N], or 0 and 1 as [N, C]. A text with an unknown label gets -1."""
    number_of = class_finder(classes)
    if not multi_label:
        return np.array([-1 if (x := number_of(label)) is None else x for label in _labels(y)], int)
    sets = [list(map(number_of, labels)) for labels in _label_sets(y, classes)]
    return np.array([[-1 if None in x else i in x for i in range(len(classes))] for x in sets], int)


def from_one_hot(y: Any, columns: Sequence[Any]) -> list[Any]:
    """Returns the label of each row of an indicator matrix; several or none match no class."""
    return [x[0] if len(x) == 1 else str(x) for x in _label_sets(y, columns)]


def _indicator_matrix(values: Any, *, is_declared: bool) -> np.ndarray | None:
    """Returns a table of 0 and 1 as booleans. One column counts only if `is_declared`."""
    if hasattr(values, "toarray"):  # A sparse matrix.
        return values.astype(bool).toarray() if np.isin(values.data, (0, 1)).all() else None
    table = np.asarray(values) if hasattr(values, "shape") else np.asarray(values, object)
    if table.ndim != 2 or table.shape[1] < 2 - is_declared:
        return None
    try:
        table = table.astype(np.float32) if table.dtype.kind in "OU" else table
    except (TypeError, ValueError):
        return None
    return np.asarray(table == 1) if ((table == 0) | (table == 1)).all() else None


def _label_sets(values: Any, columns: Sequence[Any] | None) -> list[tuple[Any, ...]]:
    """Returns each text's labels, from lists of them or from an indicator matrix of `columns`."""
    values = values if hasattr(values, "shape") else _column(values, "labels")
    matrix = None if columns is None else _indicator_matrix(values, is_declared=True)
    # Lists such as [[0], [1]] are labels, unless they are as wide as the matrix would be.
    if (
        columns
        and matrix is not None
        and (hasattr(values, "shape") or len(matrix.T) == len(columns))
    ):
        names = list(getattr(values, "columns", columns))
        names = names if set(names) == set(columns) else list(columns)
        if matrix.shape[1] != len(names):
            raise UserError(f"the labels have {matrix.shape[1]} columns, not {len(names)}")
        return [tuple(names[index] for index in np.flatnonzero(row)) for row in matrix]
    rows = np.asarray(values, object) if hasattr(values, "shape") else values
    if getattr(rows, "shape", ())[1:] == (1,) and not np.isscalar(rows[0, 0]):  # A column of lists.
        rows = rows[:, 0]
    sets = [tuple(_labels(_column(row, f"labels of text {i}"))) for i, row in enumerate(rows)]
    _labels({label for labels in sets for label in labels})  # They must be of one type.
    return sets


def sample_weights(values: Any, texts: int) -> list[float]:
    weights = _column(values, "weights")
    if len(weights) != texts:
        raise UserError(f"there are {texts} texts but {len(weights)} weights")
    if not all(isinstance(x, int | float) and 0 <= x < math.inf for x in weights):
        raise UserError("sample_weight must be finite numbers, 0 or more")
    return weights


def _column(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise UserError(
            f"the {name} must be a list, an array or a column, not {type(values).__name__}"
        )
    if hasattr(values, "__array__"):
        values = np.asarray(values, object)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim != 1:
            raise UserError(f"the {name} must be one column, not a table of shape {values.shape}")
    return [x.item() if isinstance(x, np.generic) else x for x in values]


def _is_missing(value: Any) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))


def texts(values: Any) -> list[str]:
    """Returns the texts, with a blank one for each that is missing."""
    found = ["" if _is_missing(value) else value for value in _column(values, "texts")]
    for index, text in enumerate(found):
        if not isinstance(text, str):
            raise UserError(f"text {index} is of type {type(text).__name__}, not str")
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"text {index}: {TEXT_TOO_LONG}")
    return found


def _labels(values: Any) -> list[Any]:
    labels = _column(values, "labels")
    for index, label in enumerate(labels):
        if _is_missing(label) or label == "":
            raise UserError(f"label {index} is missing; pass such texts as unlabeled")
        if not isinstance(label, str | int | float):
            raise UserError(
                f"label {index} is of type {type(label).__name__}, but must be one string or "
                "number; for multi-label data, pass multi_label=True or an indicator matrix"
            )
    if len({isinstance(label, str) for label in labels}) > 1:
        raise UserError("the labels mix strings and numbers")
    return labels
