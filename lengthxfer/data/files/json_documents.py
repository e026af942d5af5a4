"""JSON that is read whole: its limits, and where a document keeps its rows."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from lengthxfer.data.files.columns import USUAL_NAMES, simplified
from lengthxfer.data.files.reading import Reading
from lengthxfer.data.files.sources import LONGEST_LINE, Line, joined
from lengthxfer.errors import UserError, quoted

_MAX_VALUES = 5_000_000  # Python takes over 100 bytes for each.


def parse_json(number: int, text: str, reading: Reading) -> Any:
    """Parses a text that starts at the line `number`."""
    if len(text) > LONGEST_LINE or max(map(text.count, ",{[\n")) >= _MAX_VALUES:
        limits = f"{LONGEST_LINE:,} characters and {_MAX_VALUES:,} values"
        advice = "save it as JSON Lines, with one object for each text"
        raise reading.error(number, f"JSON that is read whole may have {limits}; {advice}")
    try:
        return json.loads(text, strict=False)
    except (RecursionError, ValueError) as error:
        line = number + getattr(error, "lineno", 1) - 1
        raise reading.error(line, f"not valid JSON ({getattr(error, 'msg', error)})") from None


def document_rows(lines: Iterator[Line], reading: Reading) -> list[Any]:
    """Returns the rows of an array, of an object's one list of them, or of pandas' layouts."""
    document = parse_json(
        1, joined(itertools.islice(lines, _MAX_VALUES + 1), LONGEST_LINE), reading
    )
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    given = simplified(reading.options.text_column.split(".")[-1])
    usual, parts = [given] if given else USUAL_NAMES["text"].split(), list(document.values())
    lists = {path: x for path, x in _fields(document) if x and isinstance(x, list)}
    tables = [path for path, x in lists.items() if isinstance(x[0], dict)]
    with_text = [path for path in tables if _has_key(lists[path][0], usual)]
    is_even = all(isinstance(x, dict) and x.keys() == parts[0].keys() for x in parts)
    if parts and is_even and not with_text:
        if _has_key(parts[0], usual):  # Else it is {column: {row: value}}.
            return parts
        return [{name: cells[row] for name, cells in document.items()} for row in parts[0]]
    if not lists or _has_key(document, ["text"] if with_text else usual):
        return [document]
    if len(found := with_text or tables) > 1:
        raise UserError(f"{reading.name} has rows under {quoted(found)}; save one list by itself")
    if found:
        reading.note(f"rows under {found[0]!r}")
        return lists[found[0]]
    if {"columns", "data"} <= lists.keys() and all(isinstance(x, list) for x in lists["data"]):
        return [dict(zip(map(str, lists["columns"]), x, strict=False)) for x in lists["data"]]
    longest = max(map(len, lists.values()))
    columns = {path: x for path, x in lists.items() if len(x) == longest}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _has_key(row: dict[str, Any], names: list[str]) -> bool:
    """Whether a string stands under one of the names, at any depth but not in a list."""
    return any(
        isinstance(x, str) and simplified(key.split(".")[-1]) in names for key, x in _fields(row)
    )


def _fields(value: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no object, with its dotted path."""
    for key, x in value.items():
        yield from _fields(x, f"{above}{key}.") if isinstance(x, dict) else [(above + key, x)]
