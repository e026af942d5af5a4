"""From finished cells to rows of means, spreads and p-values. Seeds share a row."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import flatten
from lengthxfer.evaluation.significance import paired_p_value, text_losses
from lengthxfer.sweeps.cells import Cell

METRICS = {"accuracy": "Accuracy", "auc": "AUC", "rmse": "RMSE", "mlm_loss": "Masked-LM loss"}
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


def differing_values(configs: Sequence[ConfigDict]) -> list[dict[str, str]]:
    """Returns each config's values of the keys on which they don't all agree."""
    flat = [flatten(config.to_dict()) for config in configs]
    keys = dict.fromkeys(key for each in flat for key in each)
    varied = [key for key in keys if len({str(each[key]) for each in flat if key in each}) > 1]
    return [{key: str(each.get(key, "")) for key in varied} for each in flat]


def summarise(cells: Sequence[Cell]) -> list[Row]:
    """Returns the rows. Each is tested against the first that scored the same labelled texts."""
    groups: dict[tuple[tuple[str, str], ...], list[Cell]] = {}
    for cell, settings in zip(cells, differing_values([x.config for x in cells]), strict=True):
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
