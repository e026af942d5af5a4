"""What the readers of all formats share: options, records, and the account of what was read."""

import dataclasses
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from lengthxfer.errors import MOST_CHARACTERS, TEXT_TOO_LONG, UserError
from lengthxfer.text.sentences import normalise, single_spaced

Place = int | str  # A line or row of a file, or a file of a folder.
_PLACES_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What the user has settled. Whatever is empty is worked out from the file."""

    text_column: str = ""
    label_column: str = ""
    id_column: str = ""
    encoding: str = ""
    input_format: str = ""
    separator: str = ""
    sheet: str = ""
    from_config: bool = False  # Whether these are config keys, and not flags.

    def flag(self, name: str) -> str:
        flag = f"--{name.replace('_', '-')}"
        if not self.from_config:
            return flag
        is_key = name in ("text_column", "label_column", "encoding")
        return f"--config.data.{name}" if is_key else f"{flag} (only `lengthxfer train` has it)"


class Record(NamedTuple):
    id: Any  # The file's own, or else the record's number, from 1.
    text: str
    label: str | None
    place: Place


class Reading:
    """One pass over one file. Everything that it guesses or passes over is noted here."""

    def __init__(self, name: str, options: ReadOptions, *, labelled: bool) -> None:
        self.name, self.options, self.labelled = name, options, labelled
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix
        self.unit = "line"
        self.records = 0
        self._notes: dict[str, None] = {}
        self._skipped: Counter[str] = Counter()
        self._skipped_at: dict[str, list[Place]] = {}

    def record(self, place: Place, text: Any, label: Any = None, id: Any = ...) -> Record:
        """The next record, from a file's raw values."""
        self.records += 1
        if isinstance(label, list) and len(label) < 2:
            label = label[0] if label else None
        if self.labelled and isinstance(label, list | dict):
            raise self.error(place, "several labels; multi-label classification is not supported")
        if isinstance(text, list | dict):
            flag = self.options.flag("text_column")
            raise self.error(place, f"the text is a list or an object; name another with {flag}")
        if len(text := cell_text(text)) > MOST_CHARACTERS:
            raise self.error(place, TEXT_TOO_LONG)
        if not (id is None or id is ... or isinstance(id, int)):
            id = cell_text(id)
        label = label_name(label) or None if self.labelled else None
        return Record(self.records if id is ... else id, text, label, place)

    def error(self, place: Place, problem: str) -> UserError:
        return UserError(f"{self.name}, {self._spell([place])}: {problem}")

    def note(self, remark: str) -> None:
        self._notes[remark] = None

    def skip(self, place: Place, reason: str) -> None:
        self._skipped[reason] += 1
        if self._skipped[reason] <= _PLACES_SHOWN:
            self._skipped_at.setdefault(reason, []).append(place)

    def account(self) -> list[str]:
        """How many records were read, how, and what was left out."""
        how = f" ({'; '.join(self._notes)})" if self._notes else ""
        rows = f"{self.records:,} row{'s' * (self.records != 1)}"
        lines = [f"{self.name}: {rows} read, {self._skipped.total():,} skipped{how}"]
        for reason, count in self._skipped.items():
            places = self._spell(self._skipped_at[reason]) + ", ..." * (count > _PLACES_SHOWN)
            lines.append(f"  skipped {count:,}: {reason} ({places})")
        return lines

    def _spell(self, places: list[Place]) -> str:
        return f"{self.unit}{'s' * (len(places) > 1)} {', '.join(map(str, places))}"


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def label_name(value: Any) -> str:
    """The one spelling of a label: spreadsheets write 1 as 1.0, or as 1,0."""
    name = single_spaced(normalise(cell_text(value))).strip("\ufeff\u200b")
    whole_number = re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", name)
    return whole_number[1] if whole_number else name
