"""Which of a table's first rows are its header."""

import re
import statistics
from collections.abc import Sequence

from lengthxfer.data.files.columns import USUAL_NAMES, by_column, filled, repeats, simplified
from lengthxfer.data.files.reading import Reading, ReadOptions, Row
from lengthxfer.errors import quoted
from lengthxfer.text.words import count_words

_MAX_ROWS_ABOVE_HEADER = 20
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[-\d.,:/ ETZ+]*([AP]M)?")


def header_rows(head: list[Row], reading: Reading) -> list[Row]:
    """The row of names and any further header rows below it; none if there is no header."""
    if given := reading.options.header:
        first, _, last = given.partition("-")
        found = [] if given == "none" else head[int(first) - 1 : int(last or first)]
        if given != "none" and not (found and filled(found[0][1])):
            raise reading.error(int(first), f"{reading.options.flag('header')} finds no names here")
        return found
    rows = [row for row in head if filled(row[1])]
    start, roles = likely_header(rows, reading.options)
    if roles < 2 and not _is_header(rows[start], rows[start + 1 :], roles, reading):
        return []
    # A header may go on for two more rows, such as a survey's questions and their ids.
    end, data = start + 1, rows[start + 3 :]
    while end < start + 3 and len(data) > 2 and filled(rows[end][1]) > 1:
        numeric, repeating = _standing_out(rows[end][1], data)
        is_enough = len(numeric + repeating) > 1 or not (roles or _is_prose(rows[end][1]))
        if not (numeric and is_enough and all(numeric + repeating)):
            break
        end += 1
    return rows[start:end]


def likely_header(rows: list[Row], options: ReadOptions) -> tuple[int, int]:
    """Of filled rows, the one that would be the header, and how many roles it names."""
    widths = [filled(cells) for _, cells in rows[:_MAX_ROWS_ABOVE_HEADER]]
    roles = [_named_roles(cells, options) for _, cells in rows[:_MAX_ROWS_ABOVE_HEADER]]
    best = max(range(len(roles)), key=lambda i: (roles[i], widths[i]))
    is_under_title = widths[best] > max(widths[:best], default=0) or (max(widths) == 1 and best < 3)
    if roles[best] > 1 or (roles[best] and is_under_title):
        return best, roles[best]
    full = min(statistics.mode(widths), 2)
    first = 0 if roles[0] else next(i for i, width in enumerate(widths) if width >= full)
    return first, roles[first]


def _named_roles(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of text, label and id a row names."""
    names, count = {simplified(cell[:200]) for cell in cells} - {""}, 0
    for role, usual in USUAL_NAMES.items():
        given = getattr(options, f"{role}_column")
        given = [simplified(x) for x in (given, *given.split(",")) if not x.isdecimal()]
        count += bool(names.intersection([*usual.split(), *given]))
    return count


def _is_header(row: Row, below: list[Row], roles: int, reading: Reading) -> bool:
    """Whether a row stands out from the rows below it. Asks where that is not clear."""
    line, cells = row
    below = [each for each in below if each[1] != cells]
    numeric, repeating = _standing_out(cells, below)
    is_prose = _is_prose(cells)
    if not all(repeating) or (not roles and not all(numeric)):
        return False
    if roles or numeric or (repeating and not is_prose):
        return True
    if text_column := reading.options.text_column:
        return not text_column.replace(",", "").isdecimal()
    if not below or (is_prose and not repeating):  # Else it is a question, or of a rare class.
        return False
    flag = reading.options.flag("header")
    problem = f"can't tell whether {quoted(cells)} is a header"
    raise reading.error(line, f"{problem}; pass {flag} {line} or {flag} none")


def _is_prose(cells: Sequence[str]) -> bool:
    return any(count_words(x) > 3 or x.rstrip().endswith((".", "!")) for x in cells)


def _standing_out(cells: Sequence[str], below: list[Row]) -> tuple[list[bool], list[bool]]:
    """For the numeric columns, and for the repeating ones, whether the cell is unlike the rest."""
    numeric, repeating = [], []
    for cell, values in zip(cells, by_column([x for _, x in below], len(cells)), strict=True):
        if values and all(map(_NUMBER_OR_DATE.fullmatch, values)):
            numeric.append(not _NUMBER_OR_DATE.fullmatch(cell))
        elif cell.strip() and repeats(values) and len(values) > 3:
            repeating.append(cell.strip() not in values)
    return numeric, repeating
