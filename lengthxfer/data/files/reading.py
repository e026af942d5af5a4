"""What the readers of all formats share: options, records, and the account of what was read."""

import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lengthxfer.data.files.labels import (
    MISSING,
    cell_text,
    is_written_list,
    label_names,
    label_warnings,
)
from lengthxfer.data.files.sources import Pipe, detect_encoding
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


class Reading:
    """One pass over one file. Everything that it guesses or passes over is noted here."""

    def __init__(self, name: str, options: ReadOptions, *, labelled: bool) -> None:
        self.name, self.options, self.labelled = name, options, labelled
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self.unit, self.records = "line", 0
        self.head_size = 2 * MAX_CLASSES if labelled else 200  # Enough for classes to repeat.
        self.pipe: Pipe | None = None
        self.warnings: list[str] = []
        self._notes: dict[str, None] = {}
        self._labels: dict[str, None] = {}
        self._separators: dict[str, None] = {}
        self._skipped: Counter[str] = Counter()
        self._skipped_at: dict[str, list[Place]] = defaultdict(list)

    def peek(self, items: Iterator[_Item]) -> tuple[list[_Item], Iterator[_Item]]:
        """The first lines or rows, without waiting for a pipe that has paused, and all of them."""
        head = []
        for item in itertools.islice(items, self.head_size):
            head.append(item)
            line, cells = item
            breaks = sum(cell.count("\n") for cell in cells) if isinstance(cells, list) else 0
            if self.pipe and self.pipe.pauses_after(line + breaks):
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

    def record(self, place: Place, text: Any, label: Any = None, id: Any = ...) -> Record:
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
        return Record(self.records if id is ... else id, text, name, place)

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
        of_labels = label_warnings(self._labels, multi_label=self.options.multi_label)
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
        elif MISSING.fullmatch(names[0]):
            self.skip(place, "the label is a missing-value mark or a spreadsheet error")
        elif names[0] not in self._labels and names[0].isdecimal() and _TOTAL.fullmatch(text):
            self.skip(place, "a row of totals")
        else:
            self._labels[names[0]] = None
            return names[0]
        return None

    def _label_set(self, place: Place, value: Any) -> tuple[str, ...] | None:
        """Any number of labels. An empty cell or list has none, and a null is missing."""
        if isinstance(value, str) and not is_written_list(value):
            value = value.split(self._separator(place, value))
        names = label_names(value)
        is_written = isinstance(value, str) and value.count(",") >= len(names)
        has_repeats = is_written or (isinstance(value, list) and len(value) > len(names))
        if has_repeats and names and set(names) <= {"0", "1"}:
            raise self.error(place, "the labels are a row of 0 and 1; list their names instead")
        if value is None or any(map(MISSING.fullmatch, names)):
            self.skip(place, "the label is missing, or a spreadsheet error")
            return None
        if not names:
            self.note("an empty cell or list means that no label applies")
        self._labels |= dict.fromkeys(names)
        return tuple(names)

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
