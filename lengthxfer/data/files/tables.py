"""The records of a table: of rows of cells, of nested objects, of a workbook or of Parquet."""

import contextlib
import itertools
import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from lengthxfer.data.files.columns import Columns, filled, header_rows, likely_header, simplified
from lengthxfer.data.files.labels import cell_text, is_one_hot
from lengthxfer.data.files.reading import Reading, Record, Row
from lengthxfer.data.files.sources import LONGEST_LINE
from lengthxfer.errors import TEXT_TOO_LONG, UserError, quoted

_ROWS_AT_ONCE = 200
# Texts pack to about a quarter. These ratios, near each codec's best, take one endless repetition.
_RATIO_OF_A_RUN = {"SNAPPY": 20, "LZ4": 200, "GZIP": 500, "ZSTD": 500, "BROTLI": 500}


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

    def add_paths(listed: str, *others: str) -> None:
        for path in *map(str.strip, listed.split(",")), *others:
            may_come_later = path == options.label_column and len(head) == reading.head_size
            exists = may_come_later or any(_value_at(x, path) not in (None, []) for _, x in head)
            if path and exists and not path.isdecimal():
                paths.setdefault(simplified(path), path)

    add_paths(f"{options.text_column},{options.label_column}", options.id_column, *filtered)
    width = len(paths)
    add_paths(",".join(options.keep_column))
    if not (names := list(paths.values())):
        raise reading.error(head[0][0], "there are no columns or keys")
    body = [[_value_at(fields, name) for name in names] for _, fields in head]
    columns = Columns(names, body, head[0][0], reading, only_kept=len(names) - width)
    # Where a list has a set of labels for each annotation, an empty one was never annotated.
    of_sets = [i for i in columns.label if "." in names[i] and not _lists_names(body, i)]
    for line, fields in objects:
        cells = {i: _value_at(fields, names[i]) for i in columns.used + columns.kept}
        yield from columns.records(line, cells | {i: None for i in of_sets if cells[i] == []})


def _lists_names(rows: list[list[Any]], column: int) -> bool:
    lists = (row[column] for row in rows if isinstance(row[column], list))
    return any(not isinstance(item, list | dict) for each in lists for item in each)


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
    elif isinstance(value, dict) and not (path and is_one_hot(value)):
        for key, each in value.items():
            yield from _paths(each, f"{path}.{key}" if path else key)
    else:
        yield path


def _value_at(value: Any, path: str) -> Any:
    """What a dotted path leads to. In a list, it leads to what each item has there."""
    if isinstance(value, list):
        done = (x for x in value if not (isinstance(x, dict) and x.get("was_cancelled")))
        return [found for each in done if (found := _value_at(each, path)) is not None]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    key, _, rest = path.partition(".")
    if rest and key in value:
        return _value_at(value[key], rest)
    return next((value[each] for each in value if simplified(each) == simplified(path)), None)


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Record]:
    """Reads the one sheet that has a header. A formula gives its stored result."""
    import openpyxl

    reading.unit, reading.suffix = "row", ".xlsx"
    given = reading.options.sheet
    with _reporting_damage(reading, "an xlsx workbook"):
        _refuse_long_cells(file, reading)
        with warnings.catch_warnings(action="ignore"):  # About styles and other things it drops.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        has_header = {}
        for sheet in workbook.worksheets:
            head, _ = reading.peek(itertools.islice(_sheet_rows(sheet), _ROWS_AT_ONCE))
            is_shown = sheet.sheet_state == "visible" or sheet.title == given
            if is_shown and (rows := [row for row in head if filled(row[1])]):
                has_header[sheet.title] = likely_header(rows, reading.options)[1] > 0
        if not (names := list(has_header)):
            return
        found = [name for name in names if has_header[name]] or names
        named = [name for name in names if name.casefold() == given.casefold()]
        if named or (given and not reading.options.borrowed):
            found = named
        if len(found) != 1:
            raise UserError(f"{reading.name}: pass --sheet with one of its sheets: {quoted(names)}")
        if others := [name for name in names if name != found[0]]:
            reading.note(f"sheet {found[0]!r}, and not {quoted(others)}")
        yield from read_rows(_sheet_rows(workbook[found[0]]), reading)


def _refuse_long_cells(file: IO[bytes], reading: Reading) -> None:
    """Looks through a workbook's large parts, since openpyxl holds each row and string whole."""
    archive = zipfile.ZipFile(file)
    for part in archive.infolist():
        if part.file_size > LONGEST_LINE and part.filename.endswith(".xml"):
            content, unended = archive.open(part), 0
            while block := content.read(1 << 16):
                unended = 0 if re.search(rb"[/:](row|si)>", block) else unended + len(block)
                if unended > LONGEST_LINE:
                    raise UserError(f"{reading.name}: {TEXT_TOO_LONG}")


def read_parquet(parts: Iterable[tuple[Any, dict[str, str]]], reading: Reading) -> Iterator[Record]:
    """Reads files as one table. Each comes with the values that all its rows share."""
    reading.unit = "row"
    with _reporting_damage(reading, "a Parquet file"):
        rows = (row | shared for file, shared in parts for row in _parquet_rows(file, reading))
        yield from read_objects(enumerate(rows, start=1), reading)


def _parquet_rows(file: Any, reading: Reading) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    for group in map(table.metadata.row_group, range(table.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if _has_a_huge_cell(chunk):
                raise UserError(f"{reading.name}, column {chunk.path_in_schema!r}: {TEXT_TOO_LONG}")
    metadata = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    for batch in table.iter_batches(batch_size=_ROWS_AT_ONCE, use_threads=False):
        rows = batch.to_struct_array()
        if (plain := _without_nanoseconds(rows.type)) != rows.type:
            rows = rows.cast(plain)
        yield from (_with_class_names(row, features) for row in rows.to_pylist())


def _has_a_huge_cell(chunk: Any) -> bool:
    """Judges a column of a row group by its metadata, which has its size but no cell's."""
    size = chunk.total_uncompressed_size
    ratio = _RATIO_OF_A_RUN.get(chunk.compression, math.inf)
    # A dictionary stores equal texts once, so the repetition lies within one of them.
    is_dictionary = chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY"
    is_one_run = is_dictionary and size > ratio * chunk.total_compressed_size
    return bool(size > LONGEST_LINE * (1 if is_one_run else max(chunk.num_values, 1)))


def _with_class_names(value: Any, feature: Any) -> Any:
    """Gives each Hugging Face ClassLabel in a value its name. Its -1 is no label."""
    if not feature:
        return value
    if isinstance(feature, list) or feature.get("_type") in ("Sequence", "List", "LargeList"):
        return _with_class_names(
            value, feature[0] if isinstance(feature, list) else feature["feature"]
        )
    if isinstance(value, list):
        return [_with_class_names(each, feature) for each in value]
    if isinstance(value, dict):
        return {key: _with_class_names(each, feature.get(key)) for key, each in value.items()}
    if isinstance(value, int) and "names" in feature:
        return feature["names"][value] if 0 <= value < len(feature["names"]) else None
    return value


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
