"""Tables that line up in a terminal, in any script."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Lays out a table, with the first column aligned left and the others right."""
    from tabulate import tabulate

    cells = [list(map(_format, row)) for row in [header, *rows]]
    return tabulate(
        cells, tablefmt="plain", stralign="right", colalign=["left"], disable_numparse=True
    )


def _format(cell: Any) -> str:
    if isinstance(cell, str):
        return cell if cell.isprintable() else repr(cell)  # A label must not steer the terminal.
    return f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}"
