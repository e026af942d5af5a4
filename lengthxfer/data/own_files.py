"""A user's labelled file, standing in for a named set in a config."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Collection
from pathlib import Path

from lengthxfer.data.records import RecordFile
from lengthxfer.data.records.reading import ReadOptions
from lengthxfer.data.sentences import normalise
from lengthxfer.errors import UserError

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
    options = ReadOptions(text_column, label_column * labelled, encoding=encoding, from_config=True)
    file = RecordFile(name, options, labelled=labelled)
    rows = [(normalise(record.text).strip(), str(record.label)) for record in file.with_text()]
    _log.info("%s", "\n".join(file.reading.account()))
    if not rows:
        raise UserError(f"{name} has no usable rows")
    return OwnFile(rows, hashlib.sha256(json.dumps(rows).encode()).hexdigest())
