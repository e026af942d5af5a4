"""Tables as text: for a terminal, where they line up in any script, or as Markdown or LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

# An underscore between letters is no emphasis, and keys are full of them.
_MARKDOWN = re.compile(r"[\\`*|\[\]~&$]|<(?! )|(?<![^\W_])_|_(?![^\W_])")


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
