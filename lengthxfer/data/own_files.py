"""A user's labelled file, standing in for a named set in a config."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from lengthxfer.data.classes import lookalike_warnings
from lengthxfer.data.files import STDIN, RecordFile
from lengthxfer.data.files.reading import ReadOptions
from lengthxfer.errors import UserError
from lengthxfer.text.words import normalise

_Read = TypeVar("_Read")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class OwnFile:
    rows: list[tuple[str, str]]  # Texts, with their labels.
    checksum: str  # Of the rows, so that a folder has one too.


def check_name(key: str, name: str, named_sets: Collection[str]) -> None:
    if name not in named_sets and not (name and Path(name).expanduser().exists()):
        sets = ", ".join(named_sets)
        raise UserError(f"{key} must be one of {sets}, or a labelled file or folder, not {name!r}")


def read_own_file(
    name: str, text_column: str, label_column: str, encoding: str, *, labelled: bool = True
) -> OwnFile:
    options = ReadOptions(text_column, label_column, encoding=encoding, from_config=True)
    if labelled:
        return _own_file(RecordFile(name, options, labelled=True))
    return read_other_file(name, options, _own_file, labelled=False)


def read_other_file(
    name: str, options: ReadOptions, read: Callable[[RecordFile], _Read], *, labelled: bool
) -> _Read:
    """Reads a further file, with as many of the training file's options as fit it."""
    label_column = options.label_column if labelled else ""
    whole = dataclasses.replace(options, label_column=label_column, id_column="")
    fitting = dataclasses.replace(whole, input_format="", sheet="", header="", where=())
    general = "multi_label", "label_separator", "from_config"
    detected = ReadOptions(**{name: getattr(options, name) for name in general})
    errors = []
    for each in [fitting] if name == STDIN else dict.fromkeys([fitting, detected, whole]):
        try:
            return read(RecordFile(name, each, labelled=labelled))
        except UserError as error:
            errors.append(error)
    plain = "CSV with the columns text and label" if labelled else "text lines"
    advice = f" (flags apply to both files; where they differ, save this one as UTF-8 {plain})"
    raise UserError(f"{errors[0]}{advice if ' pass --' in str(errors[0]) else ''}")


def _own_file(file: RecordFile) -> OwnFile:
    rows = [(normalise(record.text).strip(), str(record.label)) for record in file.with_text()]
    _log.info("%s", "\n".join(file.reading.summary()))
    if not rows:
        raise UserError(f"{file.reading.name} has no usable rows")
    for warning in lookalike_warnings(sorted({label for _, label in rows})):
        _log.warning("warning: %s", warning)
    return OwnFile(rows, hashlib.sha256(json.dumps(rows).encode()).hexdigest())
