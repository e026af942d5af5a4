"""From finished cells to a table of means, spreads and p-values, in Markdown, LaTeX and CSV.

Cells that differ only in their seed share a row. Config values stay text in every format.
"""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etils import epath

from lengthxfer.commands.outputs import csv_line
from lengthxfer.config import flatten
from lengthxfer.evaluation.metrics import paired_p_value, text_losses
from lengthxfer.storage import atomic_file
from lengthxfer.sweeps.cells import Cell
from lengthxfer.terminal import table

METRICS = {"accuracy": "Accuracy", "auc": "AUC", "rmse": "RMSE", "mlm_loss": "Masked-LM loss"}
METRICS |= {"variance_lost": "Variance lost"}
TESTED = ("accuracy", "rmse")


@dataclasses.dataclass(frozen=True)
class Score:
    mean: float
    spread: float | None  # The sample standard deviation, from two runs on.
    p_value: float | None


@dataclasses.dataclass(frozen=True)
class Row:
    """The scores of the cells that differ only in their seed.

    Attributes:
        settings: The config values that differ between the rows, as text.
        runs: Finished folds, over all seeds.
        against: The row that the p-values compare with, counted from 1.
        constant: The accuracy of the best constant prediction.
    """

    settings: dict[str, str]
    runs: int
    unfinished_cells: int
    scores: dict[str, Score]
    against: int | None
    constant: float | None


def differing_values(cells: Sequence[Cell]) -> list[dict[str, str]]:
    """Returns each cell's values of the config keys on which they don't all agree."""
    flat = [flatten(cell.config.to_dict()) for cell in cells]
    keys = dict.fromkeys(key for each in flat for key in each)
    varied = [key for key in keys if len({str(each[key]) for each in flat if key in each}) > 1]
    return [{key: str(each.get(key, "")) for key in varied} for each in flat]


def summarise(cells: Sequence[Cell]) -> list[Row]:
    """Returns the rows. Each is tested against the first that scored the same labelled texts."""
    groups: dict[tuple[tuple[str, str], ...], list[Cell]] = {}
    for cell, settings in zip(cells, differing_values(cells), strict=True):
        settings.pop("seed", None)
        groups.setdefault(tuple(settings.items()), []).append(cell)

    rows: list[Row] = []
    first_on: dict[str, tuple[int, list[Any]]] = {}
    for items, group in groups.items():
        records = [cell.read() for cell in group if cell.is_finished()]
        runs = [run for record in records for run in record.get("folds", [record])]
        texts = _scored_texts(records)
        against, baseline = first_on.get(texts, (None, []))
        if texts and not against:
            first_on[texts] = len(rows) + 1, runs
        metrics = [name for name in METRICS if runs and all(name in run for run in runs)]
        scores = {name: _score(name, runs, baseline) for name in metrics}
        constant = records[0]["constant"]["accuracy"] if "accuracy" in scores else None
        unfinished = len(group) - len(records)
        rows.append(Row(dict(items), len(runs), unfinished, scores, against, constant))
    return rows


def _scored_texts(records: Sequence[Mapping[str, Any]]) -> str:
    """Returns their fingerprint, if all the records have the same one; else empty."""
    found = {record.get("scored_fingerprint", "") for record in records}
    return found.pop() if len(found) == 1 else ""


def _score(name: str, runs: Sequence[Any], baseline: Sequence[Any]) -> Score:
    values, p_value = [run[name] for run in runs], None
    if name in TESTED and baseline and name in baseline[0]:
        losses = (text_losses([run["errors"] for run in each], name) for each in (runs, baseline))
        p_value = paired_p_value(*losses)
    spread = statistics.stdev(values) if len(values) > 1 else None
    return Score(statistics.fmean(values), spread, p_value)


def write(rows: Sequence[Row], folder: epath.Path) -> None:
    """Writes `table.md`, `table.tex` and `table.csv`."""
    formats: dict[str, Callable[[Sequence[Row]], str]] = {"md": markdown, "tex": latex, "csv": csv}
    for suffix, render in formats.items():
        with atomic_file(folder / f"table.{suffix}") as file:
            file.write(render(rows).encode())


def markdown(rows: Sequence[Row]) -> str:
    return table(*_grid(rows), style="github", align="left") + "\n"


def latex(rows: Sequence[Row]) -> str:
    return table(*_grid(rows), style="latex", align="left") + "\n"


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


def _grid(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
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
    return header, [[line[title] for title in header] for line in lines]


def _metrics(rows: Sequence[Row]) -> list[str]:
    return [name for name in METRICS if any(name in row.scores for row in rows)]


def _mean_and_spread(score: Score) -> str:
    return f"{score.mean:.3f}" + ("" if score.spread is None else f" ± {score.spread:.3f}")


def _p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
