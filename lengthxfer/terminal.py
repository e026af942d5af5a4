"""What people read: tables that line up in any script, and progress on standard error."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tqdm import tqdm

# An underscore between letters is no emphasis, and keys are full of them.
_MARKDOWN = re.compile(r"[\\`*|\[\]~&$]|<(?! )|(?<![^\W_])_|_(?![^\W_])")
_SECONDS_BETWEEN_LINES = 30


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    style: Literal["plain", "github", "latex"] = "plain",
    align: Literal["left", "right"] = "right",
) -> str:
    """Lays out a table. Text stays text, even "007". The first column is always aligned left."""
    from tabulate import tabulate

    cells = [list(map(_format, row)) for row in [header, *rows]]
    if style == "github":
        cells = [[_MARKDOWN.sub(r"\\\g<0>", cell) for cell in row] for row in cells]
    text = tabulate(
        cells,
        headers=() if style == "plain" else "firstrow",  # As headers, they would be padded.
        tablefmt=style,
        stralign=align,
        colalign=["left"],
        disable_numparse=True,
        preserve_whitespace=True,
    )
    if style == "latex":  # tabulate escapes the rest.
        return text.replace("|", r"\textbar{}").replace("±", r"$\pm$")
    return text


def _format(cell: Any) -> str:
    if isinstance(cell, str):
        return cell if cell.isprintable() else repr(cell)  # A label must not steer the terminal.
    return f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}"


def progress_bar(title: str, total: int | None, unit: str, *, shown: bool, done: int = 0) -> tqdm:
    """Shows how much of `total` is done, and the time left at the measured rate."""
    counts = f"{{n}}/{{total}} {unit}, at most {{remaining}} left{{postfix}}"
    counts = f"{{n}} {unit} in {{elapsed}}" if total is None else counts
    options = {"desc": title, "total": total, "initial": done, "disable": not shown, "leave": False}
    if sys.stderr.isatty():
        return tqdm(bar_format="{desc} {bar} " + counts, **options)
    return tqdm(
        bar_format="{desc}: " + counts,
        file=_Lines(),
        delay=_SECONDS_BETWEEN_LINES,
        mininterval=_SECONDS_BETWEEN_LINES,
        miniters=1,
        position=0,  # Or it would move the cursor when another bar is open.
        **options,
    )


class _Lines(io.TextIOBase):
    """Gives each of tqdm's redrawings a line of its own, without the carriage returns."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr)
        return len(text)
