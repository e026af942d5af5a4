"""The records of xlsx workbooks and Parquet files."""

import contextlib
import itertools
import json
import warnings
from collections.abc import Iterable, Iterator
from typing import IO, Any

from lengthxfer.data.files.columns import filled
from lengthxfer.data.files.headers import likely_header
from lengthxfer.data.files.labels import cell_text
from lengthxfer.data.files.reading import Reading, Record, Row
from lengthxfer.data.files.tables import read_objects, read_rows
from lengthxfer.errors import UserError, quoted

_ROWS_AT_ONCE = 200


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Record]:
    """Reads the one sheet that has a header. A formula gives its stored result."""
    import openpyxl

    reading.unit, reading.suffix = "row", ".xlsx"
    given = reading.options.sheet
    with _reporting_damage(reading, "an xlsx workbook"):
        with warnings.catch_warnings(action="ignore"):  # About styles and other things it drops.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        has_header = {}
        for sheet in workbook.worksheets:
            head = itertools.islice(_sheet_rows(sheet), _ROWS_AT_ONCE)
            is_shown = sheet.sheet_state == "visible" or sheet.title == given
            if is_shown and (rows := [row for row in head if filled(row[1])]):
                has_header[sheet.title] = likely_header(rows, reading.options)[1] > 0
        if not (names := list(has_header)):
            return
        found = [name for name in names if has_header[name]] or names
        if given:
            found = [name for name in names if name.casefold() == given.casefold()]
        if len(found) != 1:
            flag = reading.options.flag("sheet")
            raise UserError(f"{reading.name}: pass {flag} with one of its sheets: {quoted(names)}")
        if others := [name for name in names if name != found[0]]:
            reading.note(f"sheet {found[0]!r}, and not {quoted(others)}")
        yield from read_rows(_sheet_rows(workbook[found[0]]), reading)


def read_parquet(parts: Iterable[tuple[Any, dict[str, str]]], reading: Reading) -> Iterator[Record]:
    """Reads files as one table. Each comes with the values that all its rows share."""
    reading.unit = "row"
    with _reporting_damage(reading, "a Parquet file"):
        rows = (row | shared for file, shared in parts for row in _parquet_rows(file))
        yield from read_objects(enumerate(rows, start=1), reading)


def _parquet_rows(file: Any) -> Iterator[dict[str, Any]]:
    """A Hugging Face ClassLabel gives its name, and its -1 gives no label."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    metadata = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    classes = {key: dict(enumerate(x["names"])) for key, x in features.items() if "names" in x}
    for batch in table.iter_batches(batch_size=_ROWS_AT_ONCE, use_threads=False):
        rows = batch.to_struct_array()
        if (plain := _without_nanoseconds(rows.type)) != rows.type:
            rows = rows.cast(plain)
        for row in rows.to_pylist():
            yield row | {key: names.get(row[key]) for key, names in classes.items() if key in row}


def _without_nanoseconds(type: Any) -> Any:
    """An Arrow type with strings for the times that only pandas could hold."""
    import pyarrow

    if pyarrow.types.is_struct(type):
        return pyarrow.struct([x.with_type(_without_nanoseconds(x.type)) for x in type])
    if pyarrow.types.is_list(type):
        return pyarrow.list_(_without_nanoseconds(type.value_type))
    return pyarrow.string() if getattr(type, "unit", "") == "ns" else type


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs state a wrong size, which would drop rows.
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        yield number, [unescape(cell_text(value)).replace("\r\n", "\n") for value in values]


@contextlib.contextmanager
def _reporting_damage(reading: Reading, kind: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Zip, XML and Arrow errors share no other base class.
        raise UserError(f"{reading.name} is damaged, or is not {kind} ({error})") from error
