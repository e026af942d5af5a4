"""Rows of values, written as CSV, Parquet or xlsx. A tuple is a text's several labels."""

import contextlib
import datetime
import io
import itertools
import json
import math
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any

from lengthxfer.commands.outputs import binary_output, csv_line, is_stream, text_output
from lengthxfer.data.files.labels import cell_text

TABLE_FORMATS = ("csv", "parquet", "xlsx")
_BYTES_AT_ONCE = 1 << 22
_SHEET_ROWS = 1_048_576
_CELL_LENGTH = 32_767  # In UTF-16 units.
_EXACT_IN_A_SHEET = 10**15
# What XML forbids or would turn into \n, and what a spreadsheet would take for an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


@contextlib.contextmanager
def table_output(
    name: str | None, format: str, columns: Mapping[str, Any]
) -> Iterator[Callable[[Iterable[list[Any]]], object]]:
    """Opens a table for rows. `columns` has a value of each one's type, or None if that is open."""
    if format == "csv":
        with text_output(name) as write:
            mark = "" if is_stream(name) else "\ufeff"  # Excel needs it to read UTF-8.
            write(mark + csv_line(list(columns)))
            yield lambda rows: write("".join(csv_line(list(map(_csv_cell, x))) for x in rows))
        return
    # A column's type or width is known only after the last row, so the rows wait on disk.
    with binary_output(name) as file, tempfile.TemporaryFile() as spool:
        yield lambda rows: spool.writelines(map(pickle.dumps, rows))
        (_write_parquet if format == "parquet" else _write_workbook)(file, columns, spool)


def as_json(value: Any) -> Any:
    """Returns a value as JSON can hold it: NaN as None, and dates and the like as text."""
    written = json.dumps(value, default=cell_text)
    return json.loads(written, parse_constant=lambda name: None if name == "NaN" else name)


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        value = "|".join(value)
    elif isinstance(value, bool | list | dict):
        value = json.dumps(as_json(value), ensure_ascii=False)
    return cell_text(value).encode(errors="backslashreplace").decode()  # Half a surrogate pair.


def _csv_cell(value: Any) -> Any:
    return value if type(value) in (int, float) and value == value else _as_text(value)


def _batches(spool: IO[bytes]) -> Iterator[list[list[Any]]]:
    """Yields the spooled rows from the first, a few megabytes at a time."""
    end = spool.seek(0, io.SEEK_END)
    spool.seek(0)
    while (start := spool.tell()) < end:
        batch = []
        while spool.tell() < min(start + _BYTES_AT_ONCE, end):
            batch.append(pickle.load(spool))
        yield batch


def _rows(spool: IO[bytes]) -> Iterator[list[Any]]:
    return itertools.chain.from_iterable(_batches(spool))


def _write_parquet(file: IO[bytes], columns: Mapping[str, Any], spool: IO[bytes]) -> None:
    """Gives each column the one type that holds all its values exactly, or else makes it text."""
    import pyarrow
    import pyarrow.parquet

    kinds: list[set[str]] = [set() for _ in columns]
    for row in itertools.chain([list(columns.values())], _rows(spool)):
        for seen, value in zip(kinds, row, strict=True):
            if value is not None:
                seen.add(_kind(value))
    holders = [
        ({"int", "long"}, pyarrow.int64()),
        ({"int", "float"}, pyarrow.float64()),
        ({"bool"}, pyarrow.bool_()),
        ({"date"}, pyarrow.date32()),
        ({"datetime"}, pyarrow.timestamp("us")),
        ({"instant"}, pyarrow.timestamp("us", "UTC")),
        ({"bytes"}, pyarrow.binary()),
        ({"tuple"}, pyarrow.list_(pyarrow.string())),
    ]
    text = pyarrow.string()
    types = [next((x for held, x in holders if seen and seen <= held), text) for seen in kinds]
    schema = pyarrow.schema(zip(map(_as_text, columns), types, strict=True))
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in _batches(spool):
            arrays = [
                [None if x is None else _as_text(x) for x in values] if type == text else values
                for type, values in zip(types, zip(*batch, strict=True), strict=True)
            ]
            writer.write_table(pyarrow.table(arrays, schema=schema))


def _kind(value: Any) -> str:
    """Names a value's type, and sets apart large integers and times with a zone."""
    if isinstance(value, int) and abs(value) > 2**53:  # A float would round it.
        return "long" if abs(value) < 2**63 else "str"
    is_instant = isinstance(value, datetime.datetime) and value.tzinfo
    return "instant" if is_instant else type(value).__name__


def _write_workbook(file: IO[bytes], columns: Mapping[str, Any], spool: IO[bytes]) -> None:
    """Continues a long text in further columns, and a full sheet in further sheets."""
    import openpyxl

    widths, count = [1] * len(columns), 0
    for row in _rows(spool):
        widths = [max(width, len(_cells(x))) for width, x in zip(widths, row, strict=True)]
        count += 1
    header = []
    for name, width in zip(columns, widths, strict=True):
        header += [name, *(f"{name} ({n})" for n in range(2, width + 1))]
        if width > 1:
            print(f"{name!r} is too long for a cell, so it fills {width} columns.", file=sys.stderr)
    if (sheets := math.ceil(count / (_SHEET_ROWS - 1))) > 1:
        print(f"The rows are too many for a sheet, so they fill {sheets}.", file=sys.stderr)
    book, rows = openpyxl.Workbook(write_only=True), _rows(spool)
    for number in range(max(sheets, 1)):
        with contextlib.closing(book.create_sheet(f"Sheet{number + 1}")) as sheet:
            sheet.freeze_panes = "A2"
            sheet.append(_sheet_row(sheet, header, [1] * len(header)))
            for row in itertools.islice(rows, _SHEET_ROWS - 1):
                sheet.append(_sheet_row(sheet, row, widths))
    book.save(file)


def _sheet_row(sheet: Any, row: list[Any], widths: list[int]) -> list[Any]:
    from openpyxl.cell import WriteOnlyCell

    cells = []
    for value, width in zip(row, widths, strict=True):
        for cell, _ in itertools.zip_longest(_cells(value), range(width)):
            if isinstance(cell, str):
                cell = WriteOnlyCell(sheet, cell)
                cell.data_type = "s"  # openpyxl takes =1+1 for a formula, and #N/A for an error.
                if not cell.value[0].isalpha():
                    cell.quotePrefix = True  # So does Excel, once the cell is edited.
            cells.append(cell)
    return cells


def _cells(value: Any) -> list[Any]:
    """Returns a number that a sheet holds exactly, or else its text in pieces that fit a cell."""
    if isinstance(value, int | float) and abs(value) < _EXACT_IN_A_SHEET:
        return [value]
    text, start, pieces = _as_text(value), 0, []
    size = _CELL_LENGTH
    while start < len(text):
        piece = _NEEDS_ESCAPE.sub(lambda x: f"_x{ord(x[0]):04X}_", text[start : start + size])
        # Escapes count in full, since openpyxl cuts the escaped text in silence.
        if (length := len(piece.encode("utf-16-le")) // 2) > _CELL_LENGTH:
            size = size * _CELL_LENGTH // length
        else:
            pieces.append(piece)
            start += size
    return pieces
