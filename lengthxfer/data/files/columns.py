"""Which rows of a table are its header, and which columns hold the text, the label and the id."""

import functools
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lengthxfer.data.files.labels import MISSING, cell_text, label_name, label_names, yes_or_no
from lengthxfer.data.files.reading import Reading, Record, Row
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import quoted
from lengthxfer.text.words import count_words

USUAL_NAMES = {
    "text": "text texts review reviews reviewtext reviewbody comment comments commenttext sentence "
    "document content body message post tweet feedback "
    "텍스트 리뷰 내용 본문 댓글 문장 후기 文本 评论 内容",
    "label": "label labels class category cats sentiment polarity target rating stars score "
    "overall tag tags topic intent 라벨 레이블 분류 감성 감정 평점 별점 标签 类别",
    "id": "id 번호 아이디 编号",
}
_VERDICTS = {"accept", "reject", "ignore"}
_LISTING_FLAGS = ("--text-column", "--label-column", "--keep-column")
MAX_TITLE_LINES = 2  # Unless an empty row ends the title.
_MAX_ROWS_ABOVE_HEADER = 20
_MARKDOWN_RULE = re.compile(r" *(:?-{3,}:?)? *")  # A cell of the line under a header.
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[-\d.,:/ ETZ+]*([AP]M)?")
_ODD_NUMBER = re.compile(rf"\s*|\d+ ?[^\d\s.,)]\S*|{MISSING.pattern}")  # Such as "5 stars".


class Columns:
    """Chooses by the flags, then by names that the cells fit, then by the cells, or else asks."""

    def __init__(
        self, names: list[str], head: list[Any], line: int, reading: Reading, only_kept: int = 0
    ) -> None:
        """`head` has the cells of the first rows. Without a header, the names are empty.

        The last `only_kept` columns are there for --keep-column, and take no role by themselves.
        """
        self.names, self._line, self._reading = names, line, reading
        self._width = len(names) - only_kept
        self._values, options = _by_column(head, len(names)), reading.options
        self.overflow = [
            i for i, x in enumerate(self._values) if not names[i] and len(x) < len(head) / 2
        ]
        self.text = self._given(options.text_column, "--text-column")
        self.label = self._given(options.label_column, "--label-column")
        self.id = self._given(options.id_column, "--id-column")[:1]
        kept = (i for name in options.keep_column for i in self._given(name, "--keep-column"))
        self.kept = list(dict.fromkeys(kept))
        reading.kept = [names[i].strip() or f"column_{i + 1}" for i in self.kept]
        self.text = self.text or self._only(self._text_candidates(), "text")
        self.id = self.id or self._id_candidates()[:1]
        if reading.labelled:
            self.label = self.label or self._only(self._label_candidates(), "label")
        self._flags = self._flag_columns() if len(self.label) > 1 else {}
        if set(self.label) & set(self.text):
            raise reading.error(line, "the text and the label are the same column")
        for role, indices in ("text", self.text), ("label", self.label), ("id", self.id):
            if indices:
                reading.note(f"{role} from column {self._titles(indices)}")
        self._wanted: dict[int, set[str]] = defaultdict(set)
        for name, _, value in (condition.partition("=") for condition in options.where):
            for i in self._given(name, "--where"):
                self._wanted[i].add(label_name(value).casefold())
        for i in self._free() if reading.labelled else []:  # A rejected label is known to be false.
            if names[i] == "answer" and self._values[i] and set(self._values[i]) <= _VERDICTS:
                self._wanted.setdefault(i, {"accept"})
        self.used = [*self.text, *self.label, *self.id, *self._wanted]

    def records(self, line: int, cells: list[str] | dict[int, Any]) -> Iterator[Record]:
        """A row's record, unless the row is not wanted."""
        reading = self._reading
        for i, values in self._wanted.items():
            if values.isdisjoint(name.casefold() for name in label_names(cells[i]) or [""]):
                reading.leave_out(line, f"{self._titles([i])} is not {' or '.join(sorted(values))}")
                return
        if any(isinstance(cells[i], list | dict) for i in self.text):
            advice = "give --text-column a path such as data.text"
            advice += ", or save the file as JSON Lines with one object for each text"
            raise reading.error(line, f"the text is a list or nested JSON; {advice}")
        text = "\n\n".join(filter(None, (cell_text(cells[i]) for i in self.text)))
        id, kept = cells[self.id[0]] if self.id else ..., tuple(cells[i] for i in self.kept)
        yield reading.record(line, text, self._label(cells), id, kept)

    def _label(self, cells: list[str] | dict[int, Any]) -> Any:
        """The label's cell. Several make a list of names, or a one-hot object."""
        if len(self.label) < 2:
            return cells[self.label[0]] if self.label else None
        known = {i: cells[i] for i in self.label if not self._is_gap(cells[i])}
        if self._flags:
            return {self.names[i] or i + 1: known.get(i, gap) for i, gap in self._flags.items()}
        return [cells[i] for i in self.label if i in known or i == self.label[0]]  # Others may pad.

    def _is_gap(self, cell: Any) -> bool:
        return not (name := label_name(cell)) or self._reading.is_missing(name)

    def _flag_columns(self) -> dict[int, bool | None]:
        """If the label's columns say yes or no, what a gap means in each: no, or not known."""
        values = {x for i in self.label for x in self._values[i] if not self._is_gap(x)}
        flags = [x for x in values if yes_or_no(x) is not None or _NUMBER_OR_DATE.fullmatch(x)]
        is_series = len({_stem(self.names[i]) for i in self.label} - {""}) < 2  # tag1, tag2
        has_names = is_series or (not flags and (len(values) > 2 or values & set(self.names)))
        if has_names and None in map(yes_or_no, values):
            return {}
        return {i: None if False in map(yes_or_no, self._values[i]) else False for i in self.label}

    def _given(self, name: str, flag: str) -> list[int]:
        """The column that a flag names or numbers, or the columns that it lists."""
        if not name:
            return []
        exact = [i for i, each in enumerate(self.names) if each == name]
        numbered = [int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(self.names) else []
        loose = [i for i, each in enumerate(self.names) if simplified(each) == simplified(name)]
        if not (found := exact or numbered or loose) and "," in name and flag in _LISTING_FLAGS:
            parts = [self._given(each.strip(), flag) for each in name.split(",")]
            if flag == "--label-column" and any(parts) and not all(parts):
                raise self._question(f"there are only some of the columns {name!r}", flag)
            return [i for part in parts for i in part]
        if len(found) > 1 or not (found or self._reading.options.borrowed):
            problem = "several columns are" if found else "no column is"
            raise self._question(f"{problem} named {name!r}", flag)
        if not found and flag == "--where":
            self._reading.note(f"no column {name!r} for --where")
        return found

    def _free(self) -> list[int]:
        taken = {*self.text, *self.label, *self.id, *self.overflow}
        return [i for i in range(self._width) if i not in taken]

    def _named(self, role: str, among: list[int]) -> list[int]:
        """Those named after the role, else with a usual name, else with the role in their path."""
        return (
            [i for i in among if simplified(self.names[i]) == role]
            or [i for i in among if simplified(self.names[i]) in USUAL_NAMES[role].split()]
            or [i for i in among if role != "id" and role in self.names[i].split(".")]
        )

    def _text_candidates(self) -> list[int]:
        free, values = self._free(), self._values
        worded = [i for i in free if any(re.search(r"[^\W\d]", x) for x in values[i])]
        words = {i: [count_words(x[:200]) for x in values[i]] for i in worded}
        prose = [i for i in worded if statistics.fmean(words[i]) >= 2.5]
        fitting = [i for i in free if i in worded or not values[i] or not prose]
        found = self._named("text", fitting) or prose or (worded if len(self.names) > 1 else free)
        if len(found) != 1:
            return found
        # A "comment" column with gaps, stock phrases or a word or two may not be the one meant.
        (best,) = found
        is_sparse = 2 * len(values[best]) < max(map(len, values))
        if simplified(self.names[best]) == "text" and not is_sparse:
            return found
        rivals = [i for i in worded if max(words[i]) > 1] if is_sparse else prose
        least = 1.5 * len(set(values[best])) if best in prose else 0
        return found + [i for i in rivals if i != best and len(set(values[i])) >= least]

    def _label_candidates(self) -> list[int]:
        free, values = self._free(), self._values
        repeating = [i for i in free if _repeats(values[i])]
        named = self._named(
            "label", [i for i in free if not 20 < len(values[i]) == len(set(values[i]))]
        )
        if [simplified(self.names[i]) for i in named] == ["score"]:  # As often a count of votes.
            rivals = [
                i for i in repeating if i not in named and len(set(values[i])) == 2 < len(values[i])
            ]
            named += [i for i in rivals if None not in map(yes_or_no, values[i])]
        found = named or repeating
        if self._reading.options.multi_label and len(found) == 1:  # The labels may go on elsewhere.
            stem = _stem(self.names[found[0]]) or None
            labels = {x for x in values[found[0]] if not (x.isdecimal() or self._is_gap(x))}
            others = [i for i in free + self.overflow if values[i] and i not in found]
            found += [i for i in others if stem == _stem(self.names[i]) or labels & set(values[i])]
        return found

    def _id_candidates(self) -> list[int]:
        """Those named "id", then those with a name like "review_id" whose values all differ."""
        free, values = self._free(), self._values
        likely = [i for i in free if re.search(r"(?i:[ _-]id)\s*$|[a-z]I[Dd]$", self.names[i])]
        return self._named("id", free) + [
            i for i in likely if len(set(values[i])) == len(values[i])
        ]

    def _only(self, candidates: list[int], role: str) -> list[int]:
        if len(candidates) != 1:
            raise self._question(f"can't tell which column holds the {role}", f"--{role}-column")
        return candidates

    def _titles(self, indices: list[int]) -> str:
        return " and ".join(repr(self.names[i]) if self.names[i] else str(i + 1) for i in indices)

    def _question(self, problem: str, flag: str) -> Exception:
        pairs = enumerate(zip(self.names[:30], self._values, strict=False), start=1)
        titles = [repr(name[:60]) if name else f"{n} ({quoted(x, 1)})" for n, (name, x) in pairs]
        several = flag == "--label-column" and self._reading.options.multi_label
        advice = f"pass {flag} with the name or number of one{' or more, as A,B,' * several} of"
        return self._reading.error(self._line, f"{problem}; {advice} {', '.join(titles)}")


@functools.lru_cache(maxsize=1024)
def simplified(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name[:200]).casefold())


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _stem(name: str) -> str:
    return re.sub(r"s?\d*$", "", simplified(name))


def _repeats(values: Sequence[str]) -> bool:
    return 0 < len(set(values)) <= max(2, len(values) / 2)


def _by_column(rows: Sequence[Sequence[Any]], width: int) -> list[list[str]]:
    """The values of each column that are not empty."""
    return [
        [x for row in rows if i < len(row) and (x := cell_text(row[i]).strip())]
        for i in range(width)
    ]


def header_rows(head: list[Row], reading: Reading) -> list[Row]:
    """The row of names and any further header rows below it; none if there is no header."""
    if given := reading.options.header:
        first, _, last = given.partition("-")
        if given == "none":
            return []
        start = max(int(first) - head[0][0], 0)  # A code fence may have taken the first lines.
        found = head[start : start + int(last or first) - int(first) + 1]
        if not (found and filled(found[0][1])):
            raise reading.error(int(first), "--header finds no names here")
        return found
    rows = [row for row in head if filled(row[1])]
    start, roles = likely_header(rows, reading.options)
    if rival := _rival_name(rows, start, reading.options):
        advice = f"--header {rows[start][0]}" if roles else "--header none"
        raise _header_question(rival, advice, reading)
    below = rows[start + 1][1] if start + 1 < len(rows) else []
    if filled(below) > 1 and all(map(_MARKDOWN_RULE.fullmatch, below)):
        return rows[start : start + 2]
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
    if max(widths) == 1:  # A title is then as wide as the table, so only a name tells them apart.
        best = max(_places_of_a_name(rows), key=lambda i: _name_rank(rows[i][1], options))
        return best, roles[best]
    best = max(range(len(roles)), key=lambda i: (roles[i], widths[i]))
    is_under_title = widths[best] > max(widths[:best], default=0)
    if roles[best] > 1 or (roles[best] and is_under_title):
        return best, roles[best]
    full = min(statistics.mode(widths), 2)
    first = 0 if roles[0] else next(i for i, width in enumerate(widths) if width >= full)
    return first, roles[first]


def _places_of_a_name(rows: list[Row]) -> dict[int, bool]:
    """Which filled rows may name a lone column, and whether each is the first after a gap."""
    ends = [line + "".join(cells).count("\n") for line, cells in rows[:_MAX_ROWS_ABOVE_HEADER]]
    after_gaps = [i for i in range(1, len(ends)) if rows[i][0] > ends[i - 1] + 1]
    near_top = range(min(len(rows), MAX_TITLE_LINES + 1))
    return dict.fromkeys(near_top, False) | dict.fromkeys(after_gaps[:1], True)


def _name_rank(cells: Sequence[str], options: ReadOptions) -> int:
    """How surely a lone cell names the texts: 3 as the flag does, 2 as "text", 1 as is usual."""
    name = simplified("".join(cells)[:200])
    if name and name == simplified(options.text_column) and not name.isdecimal():
        return 3
    return (name == "text") + (name in USUAL_NAMES["text"].split() and not _is_prose(cells))


def _rival_name(rows: list[Row], start: int, options: ReadOptions) -> Row | None:
    """Finds a later row that may name a lone column, which would make `start` a title."""
    rank = _name_rank(rows[start][1], options)
    is_settled = rank > 1 or (options.text_column and not options.borrowed)
    if is_settled or any(filled(cells) > 1 for _, cells in rows):
        return None
    prose = [_is_prose(cells) for _, cells in rows]
    for i, is_after_gap in reversed(_places_of_a_name(rows).items()):
        below = prose[i + 1 :]
        is_unlike = len(below) > 2 and (statistics.mode(below) if is_after_gap else all(below))
        if rank:  # Under a usual name, a brief row is most often just a brief text.
            is_name = _name_rank(rows[i][1], options) or (is_after_gap and is_unlike)
            if i == start + 1 and is_name and not prose[i] and rows[i][1] != rows[start][1]:
                return rows[i]
        elif i > start and is_unlike and not prose[i]:
            return rows[i]
    return None


def _header_question(row: Row, otherwise: str, reading: Reading) -> Exception:
    problem = f"can't tell whether {quoted(row[1])} is a header"
    return reading.error(row[0], f"{problem}; pass --header {row[0]} or {otherwise}")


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
    _, cells = row
    below = [each for each in below if each[1] != cells]
    numeric, repeating = _standing_out(cells, below)
    # A missing or odd rating doesn't make a header, but pandas' nameless index does.
    pairs = zip(cells, _by_column([x for _, x in below], len(cells)), strict=True)
    if any(column and _ODD_NUMBER.fullmatch(x) for x, column in list(pairs)[not cells[0] :]):
        numeric = [x for x in numeric if not x]
    is_prose = _is_prose(cells)
    if not all(repeating) or (not roles and not all(numeric)):
        return False
    if roles or numeric or (repeating and not is_prose and _look_like_names(cells, below)):
        return True
    is_numbered = reading.options.text_column.replace(",", "").isdecimal()
    is_settled = is_numbered or (reading.options.text_column and not reading.options.borrowed)
    if is_settled and (is_prose or not repeating):
        return not is_numbered
    if not below or (is_prose and not repeating):  # Else it is a question, or of a rare class.
        return False
    raise _header_question(row, "--header none", reading)


def _look_like_names(cells: Sequence[str], below: list[Row]) -> bool:
    """Whether a brief row shows more signs of a header than a text with a rare label would.

    How its label is spelt is no sign: `Excellent,Superb` looks just like `Meinung,Urteil`.
    """
    usual, names, unseen = " ".join(USUAL_NAMES.values()).split(), 0, 0
    columns = _by_column([x for _, x in below], len(cells))
    for cell, values in zip(map(str.strip, cells), columns, strict=True):
        if not (words := cell.replace("_", " ").split()):
            continue
        is_unlike_texts = len(words) > 1 or (cell.islower() and all(x[0].isupper() for x in values))
        if _repeats(values):
            unseen += cell not in values
        elif values and cell.isidentifier() and is_unlike_texts:
            return True
        names += bool(re.fullmatch(r"[^\W\d]+\d+", cell)) or simplified(words[-1]) in usual
    is_over_numbers = any(_standing_out(cells, below[1:])[0])  # With a second header row between.
    return names > 1 or unseen > 1 or is_over_numbers


def _is_prose(cells: Sequence[str]) -> bool:
    return any(count_words(x) > 3 or x.rstrip().endswith((".", "!")) for x in cells)


def _standing_out(cells: Sequence[str], below: list[Row]) -> tuple[list[bool], list[bool]]:
    """For the numeric columns, and for the repeating ones, whether the cell is unlike the rest."""
    numeric, repeating = [], []
    for cell, values in zip(cells, _by_column([x for _, x in below], len(cells)), strict=True):
        if values and all(map(_NUMBER_OR_DATE.fullmatch, values)):
            numeric.append(not _NUMBER_OR_DATE.fullmatch(cell))
        elif cell.strip() and _repeats(values) and len(values) > 3:
            repeating.append(cell.strip() not in values)
    return numeric, repeating
