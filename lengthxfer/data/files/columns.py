"""Which row of a table is its header, and which columns hold the text, the label and the id."""

import dataclasses
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lengthxfer.data.files.reading import Reading, ReadOptions, Record, cell_text
from lengthxfer.errors import quoted
from lengthxfer.text.sentences import count_words

Row = tuple[int, Sequence[Any]]  # Its line, and its cells.

# For each role, the names that settle it: the first line outranks the second.
_NAMES = {
    "text": (
        "text",
        "texts review reviews reviewtext reviewbody comment comments commenttext sentence "
        "document content body message post tweet feedback "
        "텍스트 리뷰 내용 본문 댓글 문장 후기 文本 评论 内容",
    ),
    "label": (
        "label",
        "labels class category sentiment polarity target rating stars score overall tag tags topic "
        "intent 라벨 레이블 분류 감성 감정 평점 별점 标签 类别",
    ),
    "id": ("id", "번호 아이디 编号"),
}
_ROLE_OF_NAME = {name: role for role in _NAMES for name in " ".join(_NAMES[role]).split()}
_MOST_ROWS_ABOVE_HEADER = 20


@dataclasses.dataclass(frozen=True)
class Columns:
    names: list[str]  # Empty in a table without a header.
    header_line: int
    width: int
    text: int
    label: int | None
    id: int | None


def simplified(name: Any) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell_text(name)[:200]).casefold())


def names_the_text(line: str) -> bool:
    return _ROLE_OF_NAME.get(re.sub(r'[" _]', "", line).lower()) == "text"


def filled(cells: Sequence[Any]) -> int:
    return sum(bool(cell_text(cell).strip()) for cell in cells)


def known_roles(cells: Sequence[Any], options: ReadOptions) -> int:
    """How many of text, label and id a row names."""
    given = {role: getattr(options, f"{role}_column") for role in _NAMES}
    roles = _ROLE_OF_NAME | {simplified(x): role for role, x in given.items() if not x.isdecimal()}
    return len({roles[name] for name in map(simplified, cells) if name and name in roles})


def find_header(head: Sequence[Row], options: ReadOptions) -> Row | None:
    """The row that names most roles, if what stands above it can be a title and not data."""
    rows = [row for row in head if filled(row[1])][:_MOST_ROWS_ABOVE_HEADER]
    best, best_rank = None, (0, 0)
    for index, (line, cells) in enumerate(rows):
        rank = roles, width = known_roles(cells, options), filled(cells)
        above = max((filled(cells) for _, cells in rows[:index]), default=0)
        is_one_column = all(filled(cells) == 1 for _, cells in rows)
        fits = roles > 1 or (above < width and (width > 1 or is_one_column or index == 0))
        if roles and rank > best_rank and (fits or (is_one_column and index < 3)):
            best, best_rank = (line, cells), rank
    return best


def choose_columns(head: Sequence[Row], reading: Reading, header: Row | None = None) -> Columns:
    """Goes by names where it can, then by what the cells hold, and otherwise asks."""
    rows = [(line, list(map(cell_text, cells))) for line, cells in head if filled(cells)]
    if header and not header[1]:
        raise reading.error(head[0][0] if head else 1, "there are no columns or keys")
    header = header or find_header(rows, reading.options) or _unfamiliar_header(rows, reading)
    header_line, names = (header[0], list(map(cell_text, header[1]))) if header else (0, [])
    body = [cells for line, cells in rows if line > header_line]
    width = len(names) or max(map(len, body))
    values = _by_column(body, width)
    titles = names or [f"{index + 1}: {cell}" for index, cell in enumerate(body[0])]

    def settle(role: str, by_content: list[int] | None) -> int | None:
        flag, given = (
            reading.options.flag(f"{role}_column"),
            getattr(reading.options, f"{role}_column"),
        )
        found = _given(given, names, width) if given else _named(role, names, taken) or by_content
        if found and len(found) == 1:
            return found[0]
        if not given and by_content is None:
            return None
        problem = f"can't tell which column holds the {role}"
        if given:
            problem = f"{'several columns are' if found else 'no column is'} named {given!r}"
        raise reading.error(
            header_line or rows[0][0],
            f"{problem}; pass {flag} with the name or number of one of {quoted(titles)}",
        )

    taken = {
        index
        for role in _NAMES
        for index in _given(getattr(reading.options, f"{role}_column"), names, width)
    }
    text = settle("text", _prose_columns(values, taken))
    assert text is not None
    taken.add(text)
    id_ = settle("id", None)
    if id_ is None:
        id_ = _likely_id(names, values, taken)
    taken |= {id_} if id_ is not None else set()
    repeating = [i for i, each in enumerate(values) if i not in taken and _repeats(each)]
    label = settle("label", repeating) if reading.labelled else None
    if label == text:
        raise reading.error(header_line or 1, "the text and the label are the same column")
    for role, index in ("text", text), ("label", label), ("id", id_):
        if index is not None:
            reading.note(f"{role} from column {repr(names[index]) if names else index + 1}")
    return Columns(names, header_line, width, text, label, id_)


def table_records(rows: Iterable[Row], columns: Columns, reading: Reading) -> Iterator[Record]:
    empty: list[int] = []  # In a table of one column these are blank texts, unless they end it.
    for line, cells in rows:
        if line <= columns.header_line:
            if line < columns.header_line and filled(cells):
                reading.skip(line, "above the header")
        elif not filled(cells):
            if columns.width == 1:
                empty.append(line)
            else:
                reading.skip(line, "empty row")
        elif columns.width > 1 and list(cells) == columns.names:
            reading.skip(line, "the header again")
        elif filled(cells[columns.width :]) or _text_runs_on(cells, columns):
            raise reading.error(
                line,
                f"{len(cells)} cells in a table of {filled(columns.names) or columns.width} "
                "columns; quote a text that holds the separator, or give the extra column a name",
            )
        else:
            yield from (reading.record(each, "") for each in empty)
            empty.clear()
            yield row_record(
                line, [*cells, *[None] * (columns.width - len(cells))], columns, reading
            )
    for line in empty:
        reading.skip(line, "empty row at the end")


def row_record(line: int, cells: Sequence[Any], columns: Columns, reading: Reading) -> Record:
    label = None if columns.label is None else cells[columns.label]
    id_ = ... if columns.id is None else cells[columns.id]
    return reading.record(line, cells[columns.text], label, id_)


def _text_runs_on(cells: Sequence[Any], columns: Columns) -> bool:
    """Whether an unquoted ", " pushed the rest of a text into a spare or empty column."""
    after = columns.text + 1
    if after >= min(len(cells), len(columns.names)) or columns.names[after].startswith(" "):
        return False
    has_room = len(cells) > columns.width or not columns.names[-1]
    return has_room and bool(re.match(r" \S", cell_text(cells[after])))


def _unfamiliar_header(rows: Sequence[tuple[int, list[str]]], reading: Reading) -> Row | None:
    """The first full row, if it stands out from the rows below it."""
    usual = statistics.mode(filled(cells) for _, cells in rows)
    start = next(i for i, (_, cells) in enumerate(rows) if filled(cells) >= min(usual, 2))
    line, first = rows[start]
    below = _by_column([cells for _, cells in rows[start + 1 :]], len(first))
    text_column = reading.options.text_column
    is_prose = any(count_words(x) > 3 or x.rstrip().endswith((".", "!")) for x in first)
    votes, is_unclear = set(), False
    for cell, values in zip(first, below, strict=True):
        if values and all(map(_is_number, values)):
            votes.add(not _is_number(cell))
        elif cell.strip() and _repeats(values) and len(values) > 3:
            if is_prose and cell.strip() not in values:
                is_unclear = True  # A survey's question, or a text of a rare class.
            else:
                votes.add(cell.strip() not in values)
    if votes:
        return (line, first) if all(votes) else None
    if text_column or (not is_unclear and (is_prose or len(rows) == 1)):
        return (line, first) if text_column and not text_column.isdecimal() else None
    flag = reading.options.flag("text_column")
    raise reading.error(
        line,
        f"can't tell whether {quoted(first)} is a header; pass {flag} "
        "with the column's name if it is, or with its number if it is not",
    )


def _given(name: str, names: list[str], width: int) -> list[int]:
    if not name:
        return []
    exact = [index for index, each in enumerate(names) if each == name]
    numbered = [int(name) - 1] if name.isdecimal() and 1 <= int(name) <= width else []
    loose = [index for index, each in enumerate(names) if simplified(each) == simplified(name)]
    return exact or numbered or loose


def _named(role: str, names: list[str], taken: set[int]) -> list[int]:
    free = {index: name for index, name in enumerate(names) if index not in taken}
    for rank in _NAMES[role]:
        if found := [index for index, name in free.items() if simplified(name) in rank.split()]:
            return found
    return []


def _likely_id(names: list[str], values: list[list[str]], taken: set[int]) -> int | None:
    """The first column with a name such as "review_id" whose values all differ."""
    for index, name in enumerate(names):
        is_named = index not in taken and re.search(r"(?i:[ _-]id)\s*$|[a-z]I[Dd]$", name)
        if is_named and len(set(values[index])) == len(values[index]):
            return index
    return None


def _by_column(rows: Sequence[Sequence[str]], width: int) -> list[list[str]]:
    """The values of each column that are not empty."""
    return [
        [x for cells in rows if i < len(cells) and (x := cells[i].strip())] for i in range(width)
    ]


def _prose_columns(values: list[list[str]], taken: set[int]) -> list[int]:
    worded = [
        index
        for index, each in enumerate(values)
        if index not in taken and any(re.search(r"[^\W\d]", value) for value in each)
    ]
    prose = [i for i in worded if statistics.fmean(count_words(x[:200]) for x in values[i]) >= 2.5]
    return prose or (worded if len(values) > 1 else [0])


def _repeats(values: list[str]) -> bool:
    return 0 < len(set(values)) <= max(2, len(values) / 2)


def _is_number(value: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?\d+([.,]\d+)?\s*", value))
