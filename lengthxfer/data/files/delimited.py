"""From the lines of a CSV or TSV file to rows of cells."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from lengthxfer.data.files.columns import filled
from lengthxfer.data.files.headers import likely_header
from lengthxfer.data.files.reading import Reading, Row
from lengthxfer.data.files.sources import Line
from lengthxfer.errors import MAX_CHARACTERS, UserError

NO_SEPARATOR = "\uffff"  # Not a character, so that a file of one column keeps its commas.


def choose_separator(head: list[Line], reading: Reading, *, is_table: bool) -> str:
    """The one under which a header appears or, failing that, the rows are equally wide.

    Text that is not known to be a table gets one only if it clearly is a table.
    """
    if head and (declared := re.fullmatch(r'"?sep=(.)"?', head[0][1])):  # Excel's convention.
        return declared[1]
    commas_are_prose = not reading.labelled and not any(re.search(",(?! )", x) for _, x in head)
    ranks = {NO_SEPARATOR: (0, 1)}
    for separator in "\t;,|":
        rows: list[Row] = []
        with contextlib.suppress(UserError):  # The head may end inside a cell.
            trial = Reading(reading.name, reading.options, labelled=False)
            rows.extend(x for x in split_rows(iter(head), separator, trial) if filled(x[1]))
        if not rows:
            continue
        start, roles = likely_header(rows, reading.options)
        widths = Counter(len(cells) for _, cells in rows[start if roles else 0 :])
        ((usual, count),), width = widths.most_common(1), len(rows[start][1])
        is_even = usual > 1 and count >= 0.8 * widths.total()
        # Commas under a lone name, or with a space after each, are within the texts.
        is_prose = separator == "," and (commas_are_prose or (roles and width == 1))
        if roles and width > 1 and not (is_prose and start and not is_table):
            if is_table or roles > 1 or (len(widths) == 1 and count > 1):
                ranks[separator] = roles, width
        elif is_even and not is_prose:
            is_tsv = separator == "\t" and len(widths) == 1 and count > 2
            if is_table or reading.labelled or is_tsv:
                ranks[separator] = 0, 1 + count
    return max(ranks, key=ranks.__getitem__)


def split_rows(lines: Iterator[Line], separator: str, reading: Reading) -> Iterator[Row]:
    """Each row with the number of its first line. In TSV, a quote is text unless it is needed."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS + 1))
    is_tsv = separator == "\t" or (separator == NO_SEPARATOR and reading.suffix in (".tsv", ".tab"))
    is_tsv = is_tsv and reading.options.input_format != "strict-csv"
    quotes_everything, first_break = None, 0
    while first := next(lines, None):
        number, line = first
        cells = line.split(separator)
        if quotes_everything is None and len(cells) > 1 and line.count('"') % 2 == 0:
            quotes_everything = all(re.fullmatch(r'".*"|[\d.]*', cell) for cell in cells)
        if '"' in line:
            lines, ahead = itertools.tee(lines)
            parsed = _parse_row(itertools.chain([first], ahead), separator)
            del ahead  # Or it would hold on to every later line.
            if parsed and (not is_tsv or quotes_everything or _is_quoted_tsv(parsed, cells)):
                cells = parsed
            elif not is_tsv:  # Databases write an inner quote as \".
                cells = _parse_row([(number, line.replace('\\"', '""'))], separator)
            if not cells:
                advice = "close it at the cell's end, and double the quotes inside it"
                raise reading.error(number, f"a cell opens a quote that doesn't end it; {advice}")
            for _ in range(sum(cell.count("\n") for cell in cells)):
                next(lines)
                first_break = first_break or number  # Two stray quotes look the same, so say it.
                reading.note(f"quoted cells span several lines, first at line {first_break}")
        yield number, cells


def _parse_row(lines: Iterable[Line], separator: str) -> list[str]:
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
