"""The records of CSV, TSV, xlsx and Parquet files."""

import contextlib
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

from lengthxfer.data.files.columns import (
    Row,
    choose_columns,
    filled,
    find_header,
    known_roles,
    row_record,
    table_records,
)
from lengthxfer.data.files.delimited import NO_SEPARATOR, OpenQuote, Splitter
from lengthxfer.data.files.reading import Reading, Record, cell_text
from lengthxfer.data.files.sources import Line, Lines
from lengthxfer.errors import MOST_CHARACTERS, UserError, quoted

_SEPARATORS = "\t;,|"
_HEAD_ROWS = 200
STRICT_CSV = "strict-csv"


def read_delimited(lines: Lines, reading: Reading) -> Iterator[Record]:
    splitter = Splitter(
        choose_separator(lines.head, reading),
        is_tsv=reading.suffix in (".tsv", ".tab"),
        strict=reading.options.input_format == STRICT_CSV,
    )
    head = _split_head(lines.head, splitter)
    try:
        rows = _noting_line_breaks(splitter.rows(lines), reading)
        if not any(filled(cells) for _, cells in head):  # The first row is longer than the head.
            head = list(itertools.islice(rows, _HEAD_ROWS))
            rows = itertools.chain(head, rows)
        if any(filled(cells) for _, cells in head):
            yield from table_records(rows, choose_columns(head, reading), reading)
    except OpenQuote as quote:
        flag = reading.options.flag
        raise reading.error(
            quote.line,
            "a cell opens a quote and does not close it properly, which would join rows; close it "
            f"and double the quotes inside it. If the file is right, pass {flag('input_format')} "
            f"{STRICT_CSV} and {flag('separator')} (a text has {MOST_CHARACTERS:,} characters "
            "at most)",
        ) from None


def _noting_line_breaks(rows: Iterator[Row], reading: Reading) -> Iterator[Row]:
    """Two stray quotes can't always be told from a cell of several lines, so the user is told."""
    for line, cells in rows:
        has_break = any("\n" in cell for cell in cells)
        if has_break:
            reading.note(f"quoted cells span several lines, first at line {line}")
        yield line, cells
        if has_break:
            break
    yield from rows


def choose_separator(head: list[Line], reading: Reading) -> str:
    """The one under which a header appears or, failing that, the rows are equally wide."""
    options = reading.options
    if options.separator:
        return options.separator
    if head and (declared := re.fullmatch(r'"?sep=(.)"?', head[0][1])):  # Excel's convention.
        return declared[1]
    tables = {separator: _split_head(head, Splitter(separator)) for separator in _SEPARATORS}

    def header_rank(separator: str) -> tuple[int, int]:
        header = find_header(tables[separator], options)
        return (known_roles(header[1], options), len(header[1])) if header else (0, 0)

    roles, width = header_rank(best := max(_SEPARATORS, key=header_rank))
    if width > 1:
        return best
    even = [each for each in _SEPARATORS if _even_width(tables[each], 0.8) > 1]
    # A lone name over rows with commas heads a single column; over other separators, it is a title.
    keeps_commas = roles or _commas_are_prose(head, reading)
    return next((each for each in even if each != "," or not keeps_commas), NO_SEPARATOR)


def is_table(head: list[Line], reading: Reading) -> bool:
    """Whether text of unknown format is clearly a table, and not one text to a line."""
    separator = choose_separator(head, reading)
    rows = _split_head(head, Splitter(separator))
    if separator == NO_SEPARATOR:
        return False
    if header := find_header(rows, reading.options):
        if separator == "," and header[0] > 1 and _commas_are_prose(head, reading):
            return False
        body = [row for row in rows if row[0] >= header[0]]
        is_even = len(body) > 1 and _even_width(body, 1) > 1
        return is_even or known_roles(header[1], reading.options) > 1
    return reading.labelled or (separator == "\t" and len(rows) > 2 and _even_width(rows, 1) > 1)


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Record]:
    reading.unit = "row"
    with _damage_reported(reading, "an xlsx workbook"):
        workbook = _open_workbook(file, formulas=True)
        heads = {
            sheet.title: list(itertools.islice(_sheet_rows(file, sheet), _HEAD_ROWS))
            for sheet in workbook.worksheets
            if sheet.sheet_state == "visible" or sheet.title == reading.options.sheet
        }
        heads = {name: head for name, head in heads.items() if any(filled(x) for _, x in head)}
        if heads:
            name = _choose_sheet(heads, reading)
            columns = choose_columns(heads[name], reading)
            yield from table_records(_sheet_rows(file, workbook[name]), columns, reading)


def read_parquet(file: IO[bytes], reading: Reading) -> Iterator[Record]:
    import pyarrow.parquet

    reading.unit = "row"
    with _damage_reported(reading, "a Parquet file"):
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        batches = table.iter_batches(batch_size=_HEAD_ROWS, use_threads=False)
        cells = (row for x in batches for row in zip(*(y.to_pylist() for y in x), strict=True))
        rows = enumerate(cells, start=1)
        head = list(itertools.islice(rows, _HEAD_ROWS))
        columns = choose_columns(head, reading, header=(0, table.schema_arrow.names))
        for number, row in itertools.chain(head, rows):
            yield row_record(number, row, columns, reading)


def _commas_are_prose(head: list[Line], reading: Reading) -> bool:
    """Where no label is needed, and a space follows every comma."""
    return not reading.labelled and not any(re.search(r",(?! )", line) for _, line in head)


def _split_head(head: list[Line], splitter: Splitter) -> list[Row]:
    rows: list[Row] = []
    with contextlib.suppress(OpenQuote):  # The head may end inside a cell.
        rows.extend(splitter.rows(head))
    return rows


def _even_width(rows: list[Row], share: float) -> int:
    """The number of cells that this share of the rows have, or else 0."""
    widths = Counter(len(cells) for _, cells in rows if filled(cells))
    return next((width for width, n in widths.items() if n >= share * widths.total()), 0)


def _choose_sheet(heads: dict[str, list[Row]], reading: Reading) -> str:
    if given := reading.options.sheet:
        found = [name for name in heads if name.casefold() == given.casefold()]
    else:
        headers = {name: find_header(head, reading.options) for name, head in heads.items()}
        found = [name for name, header in headers.items() if header] or list(heads)
    if len(found) != 1:
        flag = reading.options.flag("sheet")
        raise UserError(
            f"{reading.name}: pass {flag} with one of its sheets: {quoted(list(heads))}"
        )
    if others := [name for name in heads if name != found[0]]:
        reading.note(f"sheet {found[0]!r}, and not {quoted(others)}")
    return found[0]


def _open_workbook(file: IO[bytes], *, formulas: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # About styles and other things it drops.
        return openpyxl.load_workbook(file, read_only=True, data_only=not formulas)


def _sheet_rows(file: IO[bytes], sheet: Any) -> Iterator[Row]:
    """A formula gives its stored result. Without one it is a text that starts with "="."""
    from openpyxl.utils.escape import unescape

    def numbered(each: Any) -> Iterator[Row]:
        each.reset_dimensions()  # Some programs state a wrong size, which would drop rows.
        return enumerate(each.iter_rows(values_only=True), start=1)

    results = None
    for number, cells in numbered(sheet):
        if any(str(getattr(cell, "text", cell)).startswith("=") for cell in cells):
            results = results or numbered(_open_workbook(file, formulas=False)[sheet.title])
            stored = next(row for at, row in results if at == number)
            cells = [old if new is None else new for old, new in zip(cells, stored, strict=True)]
        yield number, [unescape(cell_text(cell)).replace("\r\n", "\n") for cell in cells]


@contextlib.contextmanager
def _damage_reported(reading: Reading, kind: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Zip, XML and Arrow errors share no other base class.
        raise UserError(f"{reading.name} is damaged, or is not {kind} ({error})") from error
