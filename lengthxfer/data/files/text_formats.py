"""Which format a text file is in, and the records of each."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from lengthxfer.data.files.columns import USUAL_NAMES
from lengthxfer.data.files.delimited import NO_SEPARATOR, choose_separator, split_rows
from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.files.sources import Line
from lengthxfer.data.files.tables import read_objects, read_rows
from lengthxfer.errors import UserError

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)")
_DAT_LINE = re.compile(r"(.*)\t\t *([\d.]+) *\t\t *([\d.]+)\s*")


def read_text(lines: Iterator[Line], reading: Reading) -> Iterator[Record]:
    head, lines = reading.peek(lines)
    format = reading.options.input_format or _detect_format(head, reading)
    if format in ("csv", "strict-csv"):
        separator = reading.options.separator or choose_separator(head, reading, is_table=True)
        return read_rows(split_rows(lines, separator, reading), reading)
    if format != "lines":
        reading.note(f"format {format}")
        return read_objects(_objects(head, lines, format, reading), reading)
    if (reading.labelled or reading.options.where) and any(line.strip() for _, line in head):
        flag = reading.options.flag
        raise UserError(
            f"{reading.name} reads as one text to a line, with no labels or other columns; pass "
            f"{flag('separator')} with the character between them, or "
            f"{flag('input_format')} label-first if the first word is the label"
        )
    reading.note("one text to a line")
    return (reading.record(number, line) for number, line in lines)


def _detect_format(head: list[Line], reading: Reading) -> str:
    options, suffix = reading.options, reading.suffix
    lines = [line for _, line in head if line.strip()] or [""]
    if suffix in (".csv", ".tsv", ".tab"):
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
    names_the_text = re.sub('[" _]', "", lines[0]).lower() in USUAL_NAMES["text"].split()
    is_one_column = names_the_text and suffix != ".txt" and len(head) > 1
    is_table = is_one_column or options.text_column or options.separator or options.header
    if is_table or choose_separator(head, reading, is_table=False) != NO_SEPARATOR:
        return "csv"
    counts = Counter(line.partition(" ")[0] for line in lines).values()
    return "label-first" if reading.labelled and len(counts) > 1 and min(counts) > 1 else "lines"


def _objects(
    head: list[Line], lines: Iterator[Line], format: str, reading: Reading
) -> Iterator[tuple[int, Any]]:
    """The fields of each line, or of each item of a JSON document, which is read whole."""
    first = next((line.strip() for _, line in head if line.strip()), "")
    is_one_line = len(head) == 1 and reading.suffix == ".json"
    if format == "jsonl" and (first.startswith("[") or first == "{" or is_one_line):
        document = _parse_json(1, "\n".join(line for _, line in lines), reading)
        reading.unit = "item"
        for number, item in enumerate(_items(document), start=1):
            yield number, _as_object(number, item, reading)
        return
    for number, line in lines:
        if not line.strip():
            reading.skip(number, "empty line")
        elif format == "jsonl":
            yield number, _as_object(number, _parse_json(number, line, reading), reading)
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


def _items(document: Any) -> list[Any]:
    """The rows of an array, or of pandas' default layout: `{column: {row: value}}`."""
    columns = list(document.values()) if isinstance(document, dict) else []
    if columns and all(isinstance(x, dict) and x.keys() == columns[0].keys() for x in columns):
        return [{name: cells[row] for name, cells in document.items()} for row in columns[0]]
    return document if isinstance(document, list) else [document]


def _parse_json(number: int, text: str, reading: Reading) -> Any:
    try:
        return json.loads(text, strict=False)
    except (RecursionError, ValueError) as error:
        line = number + getattr(error, "lineno", 1) - 1
        raise reading.error(line, f"not valid JSON ({getattr(error, 'msg', error)})") from None


def _as_object(number: int, value: Any, reading: Reading) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise reading.error(number, 'expected an object such as {"text": "..."}')
    return value
