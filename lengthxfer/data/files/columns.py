"""Which columns of a table hold the text, the label and the id, and which rows are wanted."""

import functools
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lengthxfer.data.files.labels import cell_text, label_name, label_names
from lengthxfer.data.files.reading import Reading, Record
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
_YES_OR_NO = {"0", "1", "true", "false", "yes", "no"}
_VERDICTS = {"accept", "reject", "ignore"}


class Columns:
    """Chooses by the flags, then by names that the cells fit, then by the cells, or else asks."""

    def __init__(self, names: list[str], head: list[Any], line: int, reading: Reading) -> None:
        """`head` has the cells of the first rows. Without a header, the names are empty."""
        self.names, self._line, self._reading = names, line, reading
        self._values, options = by_column(head, len(names)), reading.options
        self.overflow = [
            i for i, x in enumerate(self._values) if not names[i] and len(x) < len(head) / 2
        ]
        self.text = self._given(options.text_column, "text_column")
        self.label = self._given(options.label_column, "label_column")[:1]
        self.id = self._given(options.id_column, "id_column")[:1]
        self.text = self.text or self._only(self._text_candidates(), "text")
        self.id = self.id or self._id_candidates()[:1]
        if reading.labelled:
            self.label = self.label or self._only(self._label_candidates(), "label")
        if set(self.label) & set(self.text):
            raise reading.error(line, "the text and the label are the same column")
        for role, indices in ("text", self.text), ("label", self.label), ("id", self.id):
            if indices:
                reading.note(f"{role} from column {self._titles(indices)}")
        self._wanted: dict[int, set[str]] = defaultdict(set)
        for name, _, value in (condition.partition("=") for condition in options.where):
            self._wanted[self._given(name, "where")[0]].add(label_name(value).casefold())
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
            advice = f"give {reading.options.flag('text_column')} a path such as data.text"
            advice += ", or save the file as JSON Lines with one object for each text"
            raise reading.error(line, f"the text is a list or nested JSON; {advice}")
        text = "\n\n".join(filter(None, (cell_text(cells[i]) for i in self.text)))
        label = cells[self.label[0]] if self.label else None
        yield reading.record(line, text, label, cells[self.id[0]] if self.id else ...)

    def _given(self, name: str, option: str) -> list[int]:
        """The column that a flag names or numbers, or the text columns that it lists."""
        if not name:
            return []
        exact = [i for i, each in enumerate(self.names) if each == name]
        numbered = [int(name) - 1] if name.isdecimal() and 0 < int(name) <= len(self.names) else []
        loose = [i for i, each in enumerate(self.names) if simplified(each) == simplified(name)]
        if not (found := exact or numbered or loose) and "," in name and option == "text_column":
            return [i for each in name.split(",") for i in self._given(each.strip(), option)]
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            raise self._question(f"{problem} named {name!r}", option)
        return found

    def _free(self) -> list[int]:
        taken = {*self.text, *self.label, *self.id, *self.overflow}
        return [i for i in range(len(self.names)) if i not in taken]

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
        if not (named := self._named("text", fitting)):
            return prose or (worded if len(self.names) > 1 else free)
        # A "comment" column that is empty or holds single words may not be the one meant.
        is_sure = simplified(self.names[named[0]]) == "text" or max(words.get(named[0], [0])) > 1
        return named if is_sure else named + prose

    def _label_candidates(self) -> list[int]:
        free, values = self._free(), self._values
        repeating = [i for i in free if repeats(values[i])]
        named = self._named(
            "label", [i for i in free if not 20 < len(values[i]) == len(set(values[i]))]
        )
        if [simplified(self.names[i]) for i in named] == ["score"]:  # As often a count of votes.
            rivals = [
                i for i in repeating if i not in named and len(set(values[i])) == 2 < len(values[i])
            ]
            named += [i for i in rivals if {x.lower() for x in values[i]} <= _YES_OR_NO]
        return named or repeating

    def _id_candidates(self) -> list[int]:
        """Those named "id", then those with a name like "review_id" whose values all differ."""
        free, values = self._free(), self._values
        likely = [i for i in free if re.search(r"(?i:[ _-]id)\s*$|[a-z]I[Dd]$", self.names[i])]
        return self._named("id", free) + [
            i for i in likely if len(set(values[i])) == len(values[i])
        ]

    def _only(self, candidates: list[int], role: str) -> list[int]:
        if len(candidates) != 1:
            raise self._question(f"can't tell which column holds the {role}", f"{role}_column")
        return candidates

    def _titles(self, indices: list[int]) -> str:
        return " and ".join(repr(self.names[i]) if self.names[i] else str(i + 1) for i in indices)

    def _question(self, problem: str, option: str) -> Exception:
        pairs = enumerate(zip(self.names[:30], self._values, strict=False), start=1)
        titles = [repr(name[:60]) if name else f"{n} ({quoted(x, 1)})" for n, (name, x) in pairs]
        advice = f"pass {self._reading.options.flag(option)} with the name or number of one of"
        return self._reading.error(self._line, f"{problem}; {advice} {', '.join(titles)}")


@functools.lru_cache(maxsize=1024)
def simplified(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name[:200]).casefold())


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def repeats(values: Sequence[str]) -> bool:
    return 0 < len(set(values)) <= max(2, len(values) / 2)


def by_column(rows: Sequence[Sequence[Any]], width: int) -> list[list[str]]:
    """The values of each column that are not empty."""
    return [
        [x for row in rows if i < len(row) and (x := cell_text(row[i]).strip())]
        for i in range(width)
    ]
