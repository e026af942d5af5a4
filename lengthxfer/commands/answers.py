"""A model's answers for some records, as JSON Lines or CSV."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lengthxfer.commands.streams import csv_line, is_stream, json_line, text_output
from lengthxfer.data.files.reading import Record
from lengthxfer.errors import UserError
from lengthxfer.evaluation.predictions import confidences
from lengthxfer.inference.model import TrainedModel


class Answer(NamedTuple):
    record: Record
    probabilities: np.ndarray
    confidence: float

    @classmethod
    def of(cls, model: TrainedModel, record: Record, probabilities_C: np.ndarray) -> Self:
        (confidence,) = confidences(probabilities_C[None], multi_label=model.multi_label)
        return cls(record, probabilities_C.copy(), float(confidence))  # A view holds its batch.


class AnswerFile:
    """Where answers go, and which fields they have.

    Args:
        name: Of the file. None is standard output.
        format: "jsonl" or "csv". None goes by the name.
        min_confidence: Below it, an answer has no label.
        with_text: Add each text, and the confidence that the answers are sorted by.
        with_truth: Add the record's own label.
    """

    def __init__(
        self,
        model: TrainedModel,
        name: str | None,
        format: str | None,
        *,
        min_confidence: float | None = None,
        with_text: bool = False,
        with_truth: bool = False,
    ) -> None:
        suffix = Path(name or "").suffix.lower()
        if not format and suffix in (".tsv", ".xlsx", ".xls", ".parquet", ".gz"):
            raise UserError(f"can't write a {suffix} file; name a .csv or .jsonl one")
        self._model, self._name, self._is_csv = model, name, (format or suffix[1:]) == "csv"
        self._min_confidence = min_confidence
        self._label = "labels" if model.multi_label else "label"
        wanted = {
            "expected_rating": model.ratings,
            "abstained": min_confidence is not None,
            f"true_{self._label}": with_truth,
            "confidence": with_text,
            "text": with_text,
        }
        self._extras = [field for field, is_wanted in wanted.items() if is_wanted]

    @contextlib.contextmanager
    def open(self) -> Iterator[Callable[[Iterable[Answer]], object]]:
        with text_output(self._name) as write:
            if self._is_csv:
                mark = "" if is_stream(self._name) else "\ufeff"  # Excel needs it to read UTF-8.
                classes = (f"p_{name}" for name in self._model.classes)
                write(mark + csv_line(["id", self._label, *classes, "blank", *self._extras]))
            yield lambda answers: write("".join(map(self._line, answers)))

    def _line(self, answer: Answer) -> str:
        record, abstained = answer.record, answer.confidence < (self._min_confidence or 0)
        fields = self._model.describe(record.text, answer.probabilities)
        more = {
            "abstained": abstained,
            f"true_{self._label}": record.label,
            "confidence": round(answer.confidence, 8),
            "text": record.text,
        }
        fields |= {name: value for name, value in more.items() if name in self._extras}
        if abstained:
            fields[self._label] = None
        if not self._is_csv:
            return json_line(record.id, fields)
        cells = [fields[self._label], *fields["probabilities"].values(), "blank" in fields]
        return csv_line([record.id, *map(_cell, cells + [fields[x] for x in self._extras])])


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return "|".join(value) if isinstance(value, list | tuple) else value
