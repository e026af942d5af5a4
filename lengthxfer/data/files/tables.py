"""The records of a table, whether its rows are lists of cells or nested objects."""

import re
from collections.abc import Iterator
from typing import Any

from lengthxfer.data.files.columns import Columns, filled, simplified
from lengthxfer.data.files.headers import header_rows
from lengthxfer.data.files.reading import Reading, Record, Row


def read_rows(rows: Iterator[Row], reading: Reading) -> Iterator[Record]:
    """Reads a CSV file's or a sheet's rows of strings."""
    head, rows = reading.peek(rows)
    if not any(filled(cells) for _, cells in head):
        return
    header = header_rows(head, reading)
    first, last = (header[0][0], header[-1][0]) if header else (0, 0)
    body = [cells for line, cells in head if line > last and filled(cells)]
    names = header[0][1] if header else [""] * max(map(len, body))
    reading.note(f"header in {reading.unit} {first}" if header else "no header")
    columns = Columns(names, body, first or 1, reading)
    blank: list[int] = []  # In a table of one column these are blank texts, unless they end it.
    for line, cells in rows:
        if line <= last:
            if line != first and filled(cells):
                reading.skip(line, "above the header" if line < first else "part of the header")
        elif not filled(cells) and len(names) == 1:
            blank.append(line)
        elif not filled(cells):
            reading.skip(line, "empty row")
        elif len(names) > 1 and any(cells == each for _, each in header):
            reading.skip(line, "the header again")
        elif _is_cut((line, cells), columns, reading):
            reading.leave_out(line, "the text runs on into an unnamed column")
        else:
            yield from (reading.record(each, "") for each in blank)
            blank.clear()
            yield from columns.records(line, cells + [""] * (len(names) - len(cells)))
    for line in blank:
        reading.skip(line, "empty row at the end")


def read_objects(objects: Iterator[tuple[int, Any]], reading: Reading) -> Iterator[Record]:
    """Reads rows that are dictionaries. A column is a dotted path, such as `data.text`."""
    head, objects = reading.peek(objects)
    if not head:
        return
    paths = {simplified(path): path for _, fields in head[::-1] for path in _paths(fields)}
    options = reading.options
    filtered = [condition.partition("=")[0] for condition in options.where]
    for path in *options.text_column.split(","), options.label_column, options.id_column, *filtered:
        may_come_later = path == options.label_column and len(head) == reading.head_size
        exists = may_come_later or any(_value_at(x, path) not in (None, []) for _, x in head)
        if path and exists and not path.isdecimal():
            paths.setdefault(simplified(path), path)
    if not (names := list(paths.values())):
        raise reading.error(head[0][0], "there are no columns or keys")
    body = [[_value_at(fields, name) for name in names] for _, fields in head]
    columns = Columns(names, body, head[0][0], reading)
    for line, fields in objects:
        yield from columns.records(line, {i: _value_at(fields, names[i]) for i in columns.used})


def _is_cut(row: Row, columns: Columns, reading: Reading) -> bool:
    """Whether an unquoted separator cuts the text. Where that widens the row, it is an error."""
    (line, cells), names, after = row, columns.names, columns.text[-1] + 1
    has_room = len(cells) > len(names) or (any(names) and not names[-1])
    has_room = has_room and reading.unit == "line"  # A sheet has no separator.
    runs_on = has_room and re.match(r" \S", "".join(cells[after : after + 1]))
    shifts_columns = runs_on and any(names[after:]) and not names[after].startswith(" ")
    if shifts_columns or filled(cells[len(names) :]):
        problem = f"{len(cells)} cells in a table of {filled(names) or len(names)} columns"
        advice = "quote a text that holds the separator, or give the extra column a name"
        raise reading.error(line, f"{problem}; {advice}")
    is_last = has_room and not any(names[after:]) and max(columns.used) < after
    return bool(is_last and filled(cells[after:]) and (runs_on or after in columns.overflow))


def _paths(value: Any, path: str = "") -> Iterator[str]:
    """The dotted path to each plain value. Lists are looked through; a one-hot object is plain."""
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        for each in value:
            yield from _paths(each, path)
    elif isinstance(value, dict) and not (path and all(x in (0, 1) for x in value.values())):
        for key, each in value.items():
            yield from _paths(each, f"{path}.{key}" if path else key)
    else:
        yield path


def _value_at(value: Any, path: str) -> Any:
    """What a dotted path leads to. In a list, it leads to what each item has there."""
    if isinstance(value, list):
        return [found for each in value if (found := _value_at(each, path)) is not None]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    key, _, rest = path.partition(".")
    if rest and key in value:
        return _value_at(value[key], rest)
    return next((value[each] for each in value if simplified(each) == simplified(path)), None)
