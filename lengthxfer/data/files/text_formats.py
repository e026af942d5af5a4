"""Which format a text file is in, and the records of each: CSV, TSV, JSON and kinds of lines."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from lengthxfer.data.files.columns import MAX_TITLE_LINES, USUAL_NAMES, filled, likely_header
from lengthxfer.data.files.json_documents import document_rows, parse_json
from lengthxfer.data.files.reading import Reading, Record, Row
from lengthxfer.data.files.sources import Line
from lengthxfer.data.files.tables import read_objects, read_rows
from lengthxfer.errors import MAX_CHARACTERS, UserError

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)")
_DAT_LINE = re.compile(r"(.*)\t\t *([\d.]+) *\t\t *([\d.]+)\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,}) *(\w*)\s*")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_NO_SEPARATOR = "\uffff"  # Not a character, so that a file of one column keeps its commas.


def read_text(lines: Iterator[Line], reading: Reading) -> Iterator[Record]:
    head, lines = reading.peek(lines)
    if opening := _opening_fence(head, reading):
        head, lines = reading.peek(_within_fence(lines, *opening, reading))
    format = reading.options.input_format or _detect_format(head, reading)
    if format in ("csv", "strict-csv"):
        separator = _choose_separator(head, reading, is_table=True)
        return read_rows(_split_rows(lines, separator, reading), reading)
    if format != "lines":
        reading.note(f"format {format}")
        return read_objects(_objects(head, lines, format, reading), reading)
    needs_columns = reading.labelled or (reading.options.where and not reading.options.borrowed)
    if needs_columns and any(line.strip() for _, line in head):
        raise UserError(
            f"{reading.name} reads as one text to a line, with no labels or other columns; pass "
            "--separator with the character between them, or "
            "--input-format label-first if the first word is the label"
        )
    reading.check_kept_without_columns()
    reading.note("one text to a line")
    return (reading.record(number, line) for number, line in lines)


def _opening_fence(head: list[Line], reading: Reading) -> tuple[int, str] | None:
    """Finds the line and the marks of a Markdown code fence that wraps the file's content."""
    if reading.options.input_format == "lines":
        return None
    above = [(number, line) for number, line in head if line.strip()][: MAX_TITLE_LINES + 1]
    # After a quote, a fence may be part of a cell.
    for i, (number, line) in enumerate(itertools.takewhile(lambda x: '"' not in x[1], above)):
        if fence := _FENCE.fullmatch(line):
            is_table = reading.suffix in _TABLE_SUFFIXES or f".{fence[2]}" in _TABLE_SUFFIXES
            return (number, fence[1]) if is_table or not i else None
    return None


def _within_fence(
    lines: Iterator[Line], start: int, marks: str, reading: Reading
) -> Iterator[Line]:
    """Yields the lines that a fence encloses, and counts the others as skipped."""
    is_closed = False
    for number, line in lines:
        is_fence = number > start and line.lstrip().startswith(marks) and _FENCE.fullmatch(line)
        if is_fence and is_closed:
            advice = "remove those around the table, or pass --input-format lines"
            raise reading.error(number, f"there are several code fences; {advice}")
        is_closed = is_closed or bool(is_fence)
        if number > start and not is_closed:
            yield number, line
        elif line.strip():
            reading.skip(number, "a code fence, or outside it")


def _detect_format(head: list[Line], reading: Reading) -> str:
    options, suffix = reading.options, reading.suffix
    lines = [line for _, line in head if line.strip()] or [""]
    if suffix in _TABLE_SUFFIXES:
        is_fasttext = re.match(r"__label__[^\s,;]+[,;]?\s", lines[0])
        return (
            "fasttext"
            if is_fasttext and not (options.text_column or options.label_column)
            else "csv"
        )
    start = "".join(lines[:3])
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*(\[\s*)?\{\s*"', start):
        return "jsonl"
    if _FASTTEXT_LABEL.search(lines[0]):
        return "fasttext"
    if _DAT_LINE.fullmatch(lines[0]):
        return "dat"
    rows = [(number, [line]) for number, line in head if line.strip()]
    name = lines[likely_header(rows, options)[0]] if rows else ""
    names_the_text = re.sub('[" _]', "", name).lower() in USUAL_NAMES["text"].split()
    names_the_text = names_the_text or (bool(name) and name == options.text_column)
    is_one_column = names_the_text and suffix != ".txt" and len(head) > 1
    has_table_flags = options.text_column or options.separator or options.header
    is_table = is_one_column or (has_table_flags and not options.borrowed)
    if is_table or _choose_separator(head, reading, is_table=False) != _NO_SEPARATOR:
        return "csv"
    counts = Counter(line.partition(" ")[0] for line in lines).values()
    return "label-first" if reading.labelled and len(counts) > 1 and min(counts) > 1 else "lines"


def _objects(
    head: list[Line], lines: Iterator[Line], format: str, reading: Reading
) -> Iterator[tuple[int, Any]]:
    """The fields of each line, or of each item of a JSON document, which is read whole."""
    first, *others = [line.strip() for _, line in head if line.strip()] or [""]
    is_whole = first.startswith("[") or first.endswith(("{", "[", ","))
    if format == "jsonl" and (is_whole or (first and not others and reading.suffix == ".json")):
        rows = document_rows(lines, reading)
        reading.unit = "item"
        for number, item in enumerate(rows, start=1):
            yield number, _as_object(number, item, reading)
        return
    for number, line in lines:
        if not line.strip():
            reading.skip(number, "empty line")
        elif format == "jsonl":
            yield number, _as_object(number, parse_json(number, line, reading), reading)
        elif format == "fasttext":
            text, labels = _FASTTEXT_LABEL.sub("", line), _FASTTEXT_LABEL.findall(line)
            yield number, {"label": labels, "text": text.strip()}
        elif format == "label-first":
            yield number, dict(zip(["label", "text"], line.split(maxsplit=1), strict=False))
        elif found := _DAT_LINE.fullmatch(line):
            text, rating, polarity = found.groups()
            yield number, {"text": text, "rating": rating, "polarity": polarity, "label": polarity}
        else:
            raise reading.error(number, "expected a text, two tabs, a rating, two tabs, a polarity")


def _as_object(number: int, value: Any, reading: Reading) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise reading.error(number, 'expected an object such as {"text": "..."}')
    return value


def _choose_separator(head: list[Line], reading: Reading, *, is_table: bool) -> str:
    """Returns the one under which a header appears or, failing that, the rows are equally wide.

    Text that is not known to be a table gets one only if it clearly is a table.
    `csv.Sniffer` would be misled by a title, by a single column and by the commas of prose.
    """
    given = reading.options.separator
    if given and not reading.options.borrowed:
        return given
    if head and (declared := re.fullmatch(r'"?sep=(.)"?', head[0][1])):  # Excel's convention.
        return declared[1]
    ranks = {_NO_SEPARATOR: (0, 1)}
    for separator in given + "\t;,|":
        rows: list[Row] = []
        with contextlib.suppress(UserError):  # The head may end inside a cell.
            trial = Reading(reading.name, reading.options, labelled=False)
            rows.extend(x for x in _split_rows(iter(head), separator, trial) if filled(x[1]))
        if not rows:
            continue
        start, roles = likely_header(rows, reading.options)
        widths = Counter(len(cells) for _, cells in rows[start if roles else 0 :])
        ((usual, count),), width = widths.most_common(1), len(rows[start][1])
        is_even = usual > 1 and count >= 0.8 * widths.total()
        # It is within the texts under a lone name, and so are commas with a space after each.
        is_spaced = not any(re.search(f"{re.escape(separator)}(?! )", x) for _, x in head)
        may_be_prose = is_spaced and (separator == "," or len(rows[0][1]) == 1)
        is_prose = (roles and width == 1) or (may_be_prose and not reading.labelled)
        if roles and width > 1 and not (is_prose and start and not is_table):
            if is_table or roles > 1 or (len(widths) == 1 and count > 1):
                ranks[separator] = roles, width
        elif is_even and not is_prose:
            is_tsv = separator == "\t" and len(widths) == 1 and count > 2
            if is_table or reading.labelled or is_tsv or separator == given:
                ranks[separator] = 0, 1 + count
    return max(ranks, key=ranks.__getitem__)


def _split_rows(lines: Iterator[Line], separator: str, reading: Reading) -> Iterator[Row]:
    """Each row with the number of its first line. In TSV, a quote is text unless it is needed."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS + 1))
    is_tsv = separator == "\t" or (
        separator == _NO_SEPARATOR and reading.suffix in (".tsv", ".tab")
    )
    is_tsv = is_tsv and reading.options.input_format != "strict-csv"
    quotes_everything, first_break = None, 0
    while first := next(lines, None):
        number, line = first
        cells = line.split(separator)
        if quotes_everything is None and len(cells) > 1 and line.count('"') % 2 == 0:
            emptied = re.sub(r'"[^"]*"', '""', line).split(separator)  # A cell may hold a tab.
            quotes_everything = all(re.fullmatch(r'".*"|[\d.]*', cell) for cell in emptied)
        if '"' in line:
            lines, ahead = itertools.tee(lines)
            parsed = _parse_row(itertools.chain([first], ahead), separator)
            del ahead  # Or it would hold on to every later line.
            if parsed and (not is_tsv or quotes_everything or _is_quoted_tsv(parsed, cells)):
                cells = parsed
            elif not is_tsv:
                cells = _split_loosely(first, separator, reading)
            for _ in range(sum(cell.count("\n") for cell in cells)):
                next(lines)
                first_break = first_break or number  # Two stray quotes look the same, so say it.
                reading.note(f"quoted cells span several lines, first at line {first_break}")
        yield number, cells


def _parse_row(lines: Iterator[Line], separator: str) -> list[str]:
    """The first row, or no cells if its quoting is not valid."""
    texts = (line.replace("\r", " ") + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, strict=True, skipinitialspace=separator != " ")
    try:
        return next(reader)
    except csv.Error:
        return []


def _is_quoted_tsv(parsed: list[str], raw: list[str]) -> bool:
    if len(lines := "\t".join(parsed).split("\n")) > 1:  # Stray quotes join whole rows.
        return any(line.count("\t") < max(len(parsed) - 1, 1) for line in lines if line.strip())
    pairs = zip(parsed, raw, strict=False)
    return any(new != old.lstrip(" ") and re.search('[",\t]', new) for new, old in pairs)


def _split_loosely(line: Line, separator: str, reading: Reading) -> list[str]:
    r"""Splits a line whose inner quotes are not doubled: `"Wow" she said` or `"a \"b\""`."""
    escaped, cells = re.escape(separator), []
    pattern = rf'(?: *"(.*?)(?<!\\)" *|([^{escaped}]*)){escaped}'
    for inside, bare in re.findall(pattern, line[1] + separator):
        if bare.lstrip().startswith('"') and bare.count('"') % 2:
            advice = "close it, and double the quotes inside it"
            raise reading.error(line[0], f"a cell opens a quote and does not close it; {advice}")
        cells.append(bare or re.sub(r'["\\]"', '"', inside))
    return cells
