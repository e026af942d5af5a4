"""A user's labelled file, standing in for a named set in a config."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from lengthxfer.data.classes import lookalike_warnings
from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions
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
