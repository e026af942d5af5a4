"""From the lines of a CSV or TSV file to rows of cells, never letting a stray quote join rows."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from lengthxfer.data.files.sources import Line
from lengthxfer.errors import MOST_CHARACTERS

NO_SEPARATOR = "\uffff"  # Not a character, so that a file of one column keeps its commas.
_VALUES_REMEMBERED, _LONGEST_REMEMBERED = 5000, 40


class OpenQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class Splitter:
    """CSV follows the usual quoting. In TSV a quote is text, unless it clearly is quoting."""

    def __init__(self, separator: str, *, is_tsv: bool = False, strict: bool = False) -> None:
        """`strict` trusts valid quoting, however much the lines of a cell look like rows."""
        self.separator, self._strict = separator, strict
        self._is_tsv = not strict and (separator == "\t" or (is_tsv and separator == NO_SEPARATOR))
        self._short_values: set[tuple[int, str]] = set()  # By column: labels, mostly.
        self._quotes_everything: bool | None = None
        escaped = re.escape(separator)
        self._loose_cell = re.compile(rf'(?: *"(.*?)" *|([^{escaped}]*))(?:{escaped}|$)')
        csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS + 1))

    def rows(self, lines: Iterable[Line]) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number of its first line."""
        again: deque[Line] = deque()
        rest = iter(lines)
        while first := again.popleft() if again else next(rest, None):
            number, line = first
            cells = line.split(self.separator)
            if self._quotes_everything is None and len(cells) > 1:
                self._quotes_everything = all(re.fullmatch(r'".*"|[\d.]*', x) for x in cells)
            if '"' in line and any(cell.lstrip(" ").startswith('"') for cell in cells):
                taken = [first]
                parsed = self._parse_strictly(taken, again, rest)
                texts = [text for _, text in taken]
                if not self._is_tsv:
                    cells = self._settle_csv(parsed, texts, number)
                elif parsed and self._is_quoted_tsv(parsed, texts):
                    cells = parsed
                else:
                    again.extendleft(reversed(taken[1:]))
            if len(self._short_values) < _VALUES_REMEMBERED:
                self._short_values.update(
                    each for each in enumerate(cells) if len(each[1]) <= _LONGEST_REMEMBERED
                )
            yield number, cells

    def _parse_strictly(
        self, taken: list[Line], again: deque[Line], rest: Iterator[Line]
    ) -> list[str] | None:
        """The row that starts on `taken`'s one line. The lines that it needs join `taken`."""

        def feed() -> Iterator[str]:
            while True:
                yield taken[-1][1].replace("\r", " ") + "\n"
                if not (more := again.popleft() if again else next(rest, None)):
                    return
                taken.append(more)

        try:
            return next(
                csv.reader(feed(), delimiter=self.separator, strict=True, skipinitialspace=True)
            )
        except csv.Error:
            return None

    def _is_quoted_tsv(self, cells: list[str], lines: list[str]) -> bool:
        if len(lines) > 1:
            return not self._are_whole_rows(cells, lines)
        # Spreadsheets quote only the cells that hold one of these.
        pairs = zip(cells, lines[0].split("\t"), strict=False)
        needed = any(cell != raw and re.search('[",\t]', cell) for cell, raw in pairs)
        return needed or bool(self._quotes_everything)

    def _settle_csv(self, cells: list[str] | None, lines: list[str], number: int) -> list[str]:
        if cells is None and len(lines) == 1:
            return self._split_loosely(lines[0], number)
        if cells is None or (len(lines) > 1 and self._has_swallowed_rows(cells, lines)):
            raise OpenQuote(number)
        return cells

    def _split_loosely(self, line: str, number: int) -> list[str]:
        """For quotes inside a cell that were not doubled, as in `"Wow" she said,good`."""
        cells = []
        for found in self._loose_cell.finditer(line):
            inside, bare = found.groups()
            if bare and bare.lstrip().startswith('"') and bare.count('"') % 2:
                raise OpenQuote(number)
            cells.append(bare if inside is None else re.sub(r'["\\]"', '"', inside))
            if not found[0].endswith(self.separator):
                break
        return cells

    def _are_whole_rows(self, cells: list[str], lines: list[str]) -> bool:
        fewest = max(1, len(cells) - 1)
        return all(line.count(self.separator) >= fewest for line in lines if line.strip())

    def _has_swallowed_rows(self, cells: list[str], lines: list[str]) -> bool:
        """Two stray quotes make valid CSV of the rows between them.

        Then the cell's first line ends, and its last line starts, the way that rows do.
        """
        if self._strict or not self._are_whole_rows(cells, lines):
            return False
        index = next(index for index, cell in enumerate(cells) if "\n" in cell)
        inner = cells[index].split("\n")
        before = inner[-1].split(self.separator)[:-1][:index]
        after = inner[0].rsplit(self.separator, len(cells) - 1 - index)[1:]
        found = [*enumerate(before), *enumerate(after, start=index + 1)]
        return any(value for _, value in found) and all(
            (column, value) in self._short_values or _shape(value) == _shape(cells[column])
            for column, value in found
        )


def _shape(value: str) -> str:
    return re.sub(r"[1-9]\d*|0", "0", value)
