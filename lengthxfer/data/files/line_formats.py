"""The records of JSON Lines, fastText, benchmark .dat and plain text files."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lengthxfer.data.files.columns import choose_columns, row_record, simplified
from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.files.sources import HEAD_LINES, Line, Lines
from lengthxfer.errors import UserError

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)")
DAT_LINE = re.compile(r"(.*)\t\t *([\d.]+) *\t\t *([\d.]+)\s*")


def read_plain_lines(lines: Lines, reading: Reading) -> Iterator[Record]:
    if reading.labelled and any(line.strip() for _, line in lines.head):
        raise UserError(
            f"{reading.name} reads as one text to a line, with no labels; give a table with a "
            f"label column or a folder per class, or pass {reading.options.flag('input_format')}"
        )
    reading.note("one text to a line")
    return (reading.record(number, line) for number, line in lines)


def read_fasttext(lines: Lines, reading: Reading) -> Iterator[Record]:
    for number, line in _not_empty(lines, reading):
        labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
        yield reading.record(number, FASTTEXT_LABEL.sub("", line).strip(), labels)


def read_dat(lines: Lines, reading: Reading) -> Iterator[Record]:
    column = simplified(reading.options.label_column) or "polarity"
    group = {"rating": 2, "2": 2, "polarity": 3, "3": 3}.get(column)
    if reading.labelled:
        flag = reading.options.flag("label_column")
        if not group:
            raise UserError(f"{reading.name}: {flag} must be rating or polarity for a .dat file")
        reading.note(f"label from column {'rating' if group == 2 else 'polarity'!r}")
    for number, line in _not_empty(lines, reading):
        if not (found := DAT_LINE.fullmatch(line)):
            raise reading.error(number, "expected a text, two tabs, a rating, two tabs, a polarity")
        yield reading.record(number, found[1], found[group or 3])


def read_json(lines: Lines, reading: Reading) -> Iterator[Record]:
    """An object, or a string, on each line; or one array of them, which is read whole."""
    first = next((line.strip() for _, line in lines.head if line.strip()), "")
    values: Iterator[tuple[int, Any]]
    head: list[tuple[int, Any]] = []
    if first.startswith("["):
        array = _parse(1, "\n".join(line for _, line in lines), reading)
        reading.unit = "item"
        values, head = enumerate(array, start=1), list(enumerate(array[:HEAD_LINES], start=1))
    else:
        values = ((at, _parse(at, line, reading)) for at, line in _not_empty(lines, reading))
        for number, line in lines.head:
            with contextlib.suppress(UserError):  # It is reported when its turn comes.
                head.append((number, _parse(number, line, reading)))
        if not head:  # The first line is longer than the head.
            head = list(itertools.islice(values, 1))
            values = itertools.chain(head, values)
    objects = [(number, _as_object(number, value, reading)) for number, value in head]
    names = list({simplified(key): key for _, each in objects[::-1] for key in each}.values())
    label = reading.options.label_column
    if label and len(head) >= HEAD_LINES and simplified(label) not in map(simplified, names):
        names += [] if label.isdecimal() else [label]  # Its first value may come later.

    def cells(fields: dict[str, Any]) -> list[Any]:
        if not fields.keys() <= set(names):  # Perhaps the same keys in another case.
            loose = {simplified(key): value for key, value in fields.items()}
            return [loose.get(simplified(name)) for name in names]
        return [fields.get(name) for name in names]

    if head:
        columns = choose_columns([(n, cells(x)) for n, x in objects], reading, header=(0, names))
        for number, value in values:
            yield row_record(number, cells(_as_object(number, value, reading)), columns, reading)


def _not_empty(lines: Iterable[Line], reading: Reading) -> Iterator[Line]:
    for number, line in lines:
        if line.strip():
            yield number, line
        else:
            reading.skip(number, "empty line")


def _parse(number: int, text: str, reading: Reading) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg}, at column {error.colno})"
        raise reading.error(number + error.lineno - 1, problem) from None
    except (RecursionError, ValueError) as error:
        raise reading.error(number, f"not valid JSON ({error})") from None


def _as_object(number: int, value: Any, reading: Reading) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise reading.error(number, 'expected an object such as {"text": "..."}')
    return value
