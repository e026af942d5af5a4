"""What the readers of all formats share: options, records, and the account of what was read."""

import io
import itertools
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lengthxfer.data.files.labels import (
    MISSING,
    cell_text,
    label_key,
    label_names,
    label_warnings,
    parsed,
    why_no_label_set,
)
from lengthxfer.data.files.sources import LONGEST_LINE, Pipe, detect_encoding
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import MAX_CHARACTERS, MAX_CLASSES, TEXT_TOO_LONG, UserError, quoted

Place = int | str  # A line or row of a file, or a file of a folder.
Row = tuple[int, list[str]]  # Its line, and its cells.
_Item = TypeVar("_Item", bound=tuple[int, Any])
_PLACES_SHOWN = 3
_LABEL_SEPARATORS = ",;|\n\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}"
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")


class Record(NamedTuple):
    id: Any  # The file's own, or else the record's number, from 1.
    text: str
    label: str | tuple[str, ...] | None  # A tuple under `multi_label`.
    place: Place
    kept: tuple[Any, ...] = ()  # The values of the columns that `Reading.kept` names.


class Reading:
    """One pass over one file. Everything that it guesses or passes over is noted here."""

    def __init__(self, name: str, options: ReadOptions, *, labelled: bool) -> None:
        self.name, self.options, self.labelled = name, options, labelled
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self.unit, self.records = "line", 0
        self.head_size = 2 * MAX_CLASSES if labelled else 200  # Enough for classes to repeat.
        self.pipe: Pipe | None = None
        self.kept: list[str] = []  # The names that --keep-column found, once the header is read.
        self.warnings: list[str] = []
        self._notes: dict[str, None] = {}
        self._labels: dict[str, str] = {}  # The first spelling of each.
        self._separators: dict[str, None] = {}
        self._skipped: Counter[str] = Counter()
        self._skipped_at: dict[str, list[Place]] = defaultdict(list)

    def peek(self, items: Iterator[_Item]) -> tuple[list[_Item], Iterator[_Item]]:
        """The first lines or rows, without waiting for a pipe that has paused, and all of them."""
        head, size = [], 0
        for item in itertools.islice(items, self.head_size):
            head.append(item)
            line, cells = item
            breaks = sum(cell.count("\n") for cell in cells) if isinstance(cells, list) else 0
            size += len(str(cells))
            if size > LONGEST_LINE or (self.pipe and self.pipe.pauses_after(line + breaks)):
                break
        return head, itertools.chain(head, items)

    def encoding(self, file: io.BufferedReader) -> str | None:
        """Returns a file's given or detected encoding, or None if it is not text."""
        given = self.options.encoding
        found = given if given and not self.options.borrowed else detect_encoding(file)
        if found and found.startswith("utf"):  # Which can be told for certain.
            return found
        if found and not given:
            self.note(f"encoding {found}, unless you pass --encoding")
        return given or found

    def check_kept_without_columns(self) -> None:
        """Lets --keep-column name only the text, in input that has no columns."""
        if others := [x for x in self.options.keep_column if x.casefold() not in ("text", "1")]:
            problem = f"has no column {quoted(others)}; --keep-column can keep only its 'text'"
            raise UserError(f"{self.name} is not read as a table, and {problem}")
        self.kept = ["text"] if self.options.keep_column else []

    def record(
        self, place: Place, text: Any, label: Any = None, id: Any = ..., kept: tuple[Any, ...] = ()
    ) -> Record:
        """The next record, from a file's raw values. One without a label is counted as skipped."""
        self.records += 1
        if len(text := cell_text(text)) > MAX_CHARACTERS:
            raise self.error(place, TEXT_TOO_LONG)
        if not (id is None or id is ... or isinstance(id, int)):
            id = cell_text(id)
        name: str | tuple[str, ...] | None = None
        if self.labelled:
            is_multi = self.options.multi_label
            name = self._label_set(place, label) if is_multi else self._label(place, label, text)
        kept = kept or (text,) * len(self.kept)  # Without cells, the text is the only column.
        return Record(self.records if id is ... else id, text, name, place, kept)

    def is_missing(self, name: str) -> bool:
        return bool(MISSING.fullmatch(name)) and name not in self.options.keep_label

    def error(self, place: Place, problem: str) -> UserError:
        return UserError(f"{self.name}, {self._spell([place])}: {problem}")

    def note(self, remark: str) -> None:
        self._notes[remark] = None

    def skip(self, place: Place, reason: str) -> None:
        self._skipped[reason] += 1
        if self._skipped[reason] <= _PLACES_SHOWN:
            self._skipped_at[reason].append(place)

    def leave_out(self, place: Place, reason: str) -> None:
        """Skips a record, which keeps its number so that later ones keep theirs."""
        self.records += 1
        self.skip(place, reason)

    def summary(self) -> list[str]:
        """How many records were read, how, what was left out, and what looks wrong."""
        how = f" ({'; '.join(self._notes)})" if self._notes else ""
        rows = "1 row" if self.records == 1 else f"{self.records:,} rows"
        lines = [f"{self.name}: {rows} read, {self._skipped.total():,} skipped{how}"]
        for reason, count in self._skipped.items():
            more = ", ..." if count > _PLACES_SHOWN else ""
            places = self._spell(self._skipped_at[reason]) + more
            lines.append(f"  skipped {count:,}: {reason} ({places})")
        labels, options = dict.fromkeys(self._labels.values()), self.options
        of_labels = label_warnings(labels, multi_label=options.multi_label, ordinal=options.ordinal)
        return lines + [f"  warning: {x}" for x in (*self.warnings, *of_labels)]

    def _label(self, place: Place, value: Any, text: str) -> str | None:
        names = label_names(value)
        if len(names) > 1:
            problem = f"multi-label data ({quoted(names, 3)}) needs a model trained with "
            problem += "--multi-label"
            if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
                problem += "; for nested JSON, give --label-column a path"
            raise self.error(place, problem)
        if not names:
            hint = "; of merged cells, only the top one has it" if self.suffix == ".xlsx" else ""
            self.skip(place, f"no label{hint}")
        elif names[0].isdecimal() and names[0] not in self._labels and _TOTAL.fullmatch(text):
            self.skip(place, "a row of totals")
        elif classes := self._classes(place, names):
            return classes[0]
        return None

    def _label_set(self, place: Place, value: Any) -> tuple[str, ...] | None:
        """Any number of labels. An empty cell or list has none, and a null is missing."""
        cell = value = parsed(value)
        if isinstance(cell, str):
            bare = re.fullmatch(r"\s*(?:\[([^][]*)\]|\{([^{}]*)\}|\(([^()]*)\))\s*", cell)
            value = ("".join(bare.groups("")) if bare else cell).split(self._separator(place, cell))
            is_cut = any(re.search(r"[\[{(]['\"\w][^][{}()]*$", x) for x in value[:-1])
            if is_cut and not self.options.label_separator:
                problem = f"the labels {quoted([cell])} would be cut within brackets"
                raise self.error(place, f"{problem}; pass --label-separator")
        if found := why_no_label_set(value):
            problem = f"the labels are {found} ({quoted([cell_text(cell)])})"
            raise self.error(place, f"{problem}; list each text's labels by name instead")
        has_null = isinstance(value, dict) and None in value.values()
        if value is None or value == [None] or has_null:
            self.skip(place, "the labels are missing, or not all known")
            return None
        if not (names := label_names(value)):
            self.note("an empty cell or list means that no label applies")
        return self._classes(place, names)

    def _classes(self, place: Place, names: list[str]) -> tuple[str, ...] | None:
        """The classes that a row's labels name. A mark of a missing value skips the row."""
        if mark := next(filter(self.is_missing, names), ""):
            reason = "the label is a missing-value mark or a spreadsheet error"
            advice = f"; if it is a class, pass --keep-label {shlex.quote(mark)}"
            self.skip(place, reason if mark[0] in "#=" else reason + advice)
            return None
        return tuple(dict.fromkeys(self._labels.setdefault(label_key(x), x) for x in names))

    def _separator(self, place: Place, cell: str) -> str:
        """The one between labels: that which is given, or the only usual one in the file."""
        if self.options.label_separator:
            return self.options.label_separator
        self._separators |= dict.fromkeys(x for x in _LABEL_SEPARATORS if x in cell)
        if len(self._separators) > 1:
            problem = f"labels may be separated by any of {quoted(list(self._separators))}"
            raise self.error(place, f"{problem}; pass --label-separator")
        for separator in self._separators:
            self.note(f"labels separated by {separator!r}")
        return next(iter(self._separators), _LABEL_SEPARATORS[0])

    def _spell(self, places: list[Place]) -> str:
        unit = self.unit if len(places) == 1 else f"{self.unit}s"
        return f"{unit} {', '.join(map(str, places))}"
