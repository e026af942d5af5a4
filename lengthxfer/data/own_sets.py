"""A user's data that stands in for a named set in a config: a file, or a registered set."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lengthxfer.data.classes import class_names, lookalike_warnings
from lengthxfer.data.files import RecordFile
from lengthxfer.data.named_sets import REVIEW_SETS, TEXT_SETS
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError
from lengthxfer.text.words import is_blank, normalise

_Read = TypeVar("_Read")
_log = logging.getLogger(__name__)
Load = Callable[[], Mapping[str, Iterable[Any]]]
REGISTERED: dict[str, Load] = {}
_SPLITS = ["train", "test"] + [
    f"{length}_{part}" for length in ("short", "long") for part in ("train", "test", "unlabeled")
]


@dataclasses.dataclass(frozen=True)
class OwnFile:
    rows: list[tuple[str, str]]  # Texts, with their labels.
    checksum: str  # Of the rows, so that a folder has one too.


def check_name(key: str, name: str, named_sets: Collection[str]) -> None:
    if name not in named_sets and not (name and Path(name).expanduser().exists()):
        sets = ", ".join(named_sets)
        raise UserError(f"{key} must be one of {sets}, or a labelled file or folder, not {name!r}")


def read_own_file(name: str, read: str, *, labelled: bool = True) -> OwnFile:
    """Reads a file by the flags in `read`. An unlabelled one borrows them."""
    options = ReadOptions.parse(read)
    if labelled:
        return _own_file(RecordFile(name, options, labelled=True))
    return read_other_file(name, options, _own_file, labelled=False)


def read_other_file(
    name: str, options: ReadOptions, read: Callable[[RecordFile], _Read], *, labelled: bool
) -> _Read:
    """Reads a further file, with those of the training file's options that fit it."""
    label_column = options.label_column if labelled else ""
    # Nothing in a file shows whether another's header rows or format fit it.
    borrowed = dataclasses.replace(
        options, label_column=label_column, header="", input_format="", borrowed=True
    )
    try:
        return read(RecordFile(name, borrowed, labelled=labelled))
    except UserError as error:
        if " pass --" not in str(error):
            raise
        plain = "CSV with the columns text and label" if labelled else "text lines"
        advice = f"flags describe the training file; if they can't help, save this as UTF-8 {plain}"
        raise UserError(f"{error} ({advice})") from None


def _own_file(file: RecordFile) -> OwnFile:
    rows = [(normalise(record.text).strip(), str(record.label)) for record in file.with_text()]
    _log.info("%s", "\n".join(file.reading.summary()))
    if not rows:
        raise UserError(f"{file.reading.name} has no usable rows")
    for warning in lookalike_warnings(sorted({label for _, label in rows})):
        _log.warning("warning: %s", warning)
    return OwnFile(rows, hashlib.sha256(json.dumps(rows).encode()).hexdigest())


def register_data(name: str, load: Load) -> None:
    """Makes a data set of your own a value of `data.name`. Registering a name again replaces it.

    `load()` returns the set's splits by name, each as pairs of a text and its label. The transfer
    task reads `short_train`, `short_test`, `long_train` and `long_test` as far as its direction
    needs them. `short_unlabeled` and `long_unlabeled` hold bare texts, and default to those of the
    training split. The classify task reads `train` and, if it is there, `test`.
    """
    if name in REVIEW_SETS or name in TEXT_SETS or not name.isidentifier():
        raise UserError(f"can't register data as {name!r}; choose a new name of one word")
    REGISTERED[name] = load


def read_registered(name: str) -> dict[str, OwnFile]:
    """Loads a registered set's splits. Its labels become strings, as those of a file are."""
    try:
        splits = {split: list(rows) for split, rows in REGISTERED[name]().items()}
    except Exception as error:  # It is the user's code, and may raise anything.
        raise UserError(f"loading {name} failed: {type(error).__name__}: {error}") from error
    if unknown := splits.keys() - set(_SPLITS):
        raise UserError(f"{name} has a split {min(unknown)!r}; splits are {', '.join(_SPLITS)}")
    return {split: _checked(rows, split, name) for split, rows in splits.items()}


def split_of(splits: Mapping[str, OwnFile], split: str, name: str) -> OwnFile:
    if split not in splits or not splits[split].rows:
        raise UserError(f"this run needs texts in the split {split!r}, and {name} has none")
    return splits[split]


def _is_label(value: Any) -> bool:
    return isinstance(value, str | Real | np.bool_) and value == value  # NaN is a missing one.


def _checked(rows: list[Any], split: str, name: str) -> OwnFile:
    is_labelled, place, kept = not split.endswith("_unlabeled"), f"{split} of {name}", []
    for index, row in enumerate(rows):
        pair = row if is_labelled else (row, "")
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], str) and _is_label(pair[1])) or is_blank(pair[0]):
            wanted = "a text and its label" if is_labelled else "a text"
            raise UserError(f"row {index} in {place} must be {wanted}, not {repr(row)[:60]}")
        kept.append((normalise(pair[0]).strip(), class_names([pair[1]])[0]))
    return OwnFile(kept, hashlib.sha256(json.dumps(kept).encode()).hexdigest())
