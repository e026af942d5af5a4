"""A sweep's rows as Markdown, LaTeX and CSV. Config values stay text in all three."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from etils import epath
from tabulate import tabulate

from lengthxfer.commands.streams import csv_line
from lengthxfer.storage import atomic_file
from lengthxfer.sweeps.summary import METRICS, TESTED, Row, Score

# An underscore between letters is no emphasis, and keys are full of them.
_MARKDOWN = re.compile(r"[\\`*|\[\]~&$]|<(?! )|(?<![^\W_])_|_(?![^\W_])")


def write(rows: Sequence[Row], folder: epath.Path) -> None:
    """Writes `table.md`, `table.tex` and `table.csv`."""
    formats: dict[str, Callable[[Sequence[Row]], str]] = {"md": markdown, "tex": latex, "csv": csv}
    for suffix, render in formats.items():
        with atomic_file(folder / f"table.{suffix}") as file:
            file.write(render(rows).encode())


def markdown(rows: Sequence[Row]) -> str:
    grid = [[_MARKDOWN.sub(r"\\\g<0>", cell) for cell in line] for line in _grid(rows)]
    return tabulate(grid, "firstrow", "github", disable_numparse=True) + "\n"


def latex(rows: Sequence[Row]) -> str:
    text = tabulate(_grid(rows), "firstrow", "latex", disable_numparse=True) + "\n"
    return text.replace("|", r"\textbar{}").replace("±", r"$\pm$")  # tabulate escapes the rest.


def csv(rows: Sequence[Row]) -> str:
    """Formats the rows as CSV, with a column for each number, unrounded."""
    lines = []
    for number, row in enumerate(rows, 1):
        line: dict[str, Any] = {"row": number, **row.settings, "runs": row.runs}
        for name in _metrics(rows):
            score = row.scores.get(name)
            line |= {name: score and score.mean, f"{name}_spread": score and score.spread}
            line |= {f"{name}_p": score and score.p_value} if name in TESTED else {}
        line |= {"against_row": row.against, "constant_accuracy": row.constant}
        lines.append(line | {"unfinished_cells": row.unfinished_cells})
    return csv_line(list(lines[0])) + "".join(csv_line(list(line.values())) for line in lines)


def _grid(rows: Sequence[Row]) -> list[list[str]]:
    """Formats the header and the rows as text, without the columns that nothing fills."""
    lines = []
    for number, row in enumerate(rows, 1):
        line = {"Row": str(number)} | {k: " ".join(x.split()) for k, x in row.settings.items()}
        line["Runs"] = f"{row.runs}{' (unfinished)' if row.unfinished_cells else ''}"
        for name in _metrics(rows):
            score = row.scores.get(name)
            line[METRICS[name]] = _mean_and_spread(score) if score else ""
            line[f"{METRICS[name]}, p"] = _p_value(score.p_value if score else None)
        line["Against row"] = str(row.against or "")
        line["Constant answer"] = "" if row.constant is None else f"{row.constant:.3f}"
        lines.append(line)
    header = [title for title in lines[0] if any(line[title] for line in lines)]
    return [header, *([line[title] for title in header] for line in lines)]


def _metrics(rows: Sequence[Row]) -> list[str]:
    return [name for name in METRICS if any(name in row.scores for row in rows)]


def _mean_and_spread(score: Score) -> str:
    return f"{score.mean:.3f}" + ("" if score.spread is None else f" ± {score.spread:.3f}")


def _p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
