"""Tables that line up in a terminal, in any script."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first column is set left, and the others right."""
    cells = [list(map(_spell, row)) for row in [header, *rows]]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *others]).rstrip())
    return "\n".join(lines)


def _spell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell if cell.isprintable() else repr(cell)  # A label must not steer the terminal.
    return f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
