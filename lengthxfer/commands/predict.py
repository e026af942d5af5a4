"""`lengthxfer predict` and `lengthxfer explain`: one line of output for each record."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lengthxfer.commands.page import Page
from lengthxfer.commands.streams import (
    check_output,
    csv_line,
    in_batches,
    is_same_place,
    is_stream,
    json_line,
    text_output,
)
from lengthxfer.data.classes import class_names
from lengthxfer.data.files import STDIN
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError
from lengthxfer.evaluation.predictions import confidences, to_label_next
from lengthxfer.inference import folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.keys import POSITIVE, PROBABILITY


def predict(
    model_name: str,
    file: str,
    options: ReadOptions,
    *,
    out: str | None,
    format: str | None,
    min_confidence: float | None,
    least_sure: int | None,
) -> None:
    """Answers each record as it comes or, with `least_sure`, only that many at the end."""
    check_output(out, file, model_name)
    if min_confidence is not None:
        PROBABILITY.check("--min-confidence", min_confidence)
    if least_sure is not None:
        POSITIVE.check("--least-sure", least_sure)
    model = load_with_named_classes(model_name)
    output = AnswerFile(
        model, out, format, min_confidence=min_confidence, with_text=bool(least_sure)
    )
    kept: list[Answer] = []
    with output.open() as write:

        def handle(records: list[Record], _: Reading) -> None:
            rows = zip(records, model.probabilities([x.text for x in records]), strict=True)
            answers = [Answer.of(model, *row) for row in rows]
            if least_sure:
                candidates = kept + answers
                texts, sureness = (
                    [x.record.text for x in candidates],
                    [x.confidence for x in candidates],
                )
                kept[:] = [candidates[i] for i in to_label_next(texts, sureness, least_sure)]
            else:
                write(answers)

        in_batches(file, dataclasses.replace(options, multi_label=model.multi_label), handle)
        write(kept)


def explain(
    model_name: str, file: str, options: ReadOptions, out: str | None, html: str | None
) -> None:
    check_output(out, file, model_name)
    check_output(html, file, model_name)
    if html and is_same_place(html, out or STDIN):
        raise UserError("the page and the JSON can't both go to one place; see --out and --html")
    model = load_with_named_classes(model_name)
    page = Page(model.classes)
    to_page = text_output(html) if html else contextlib.nullcontext(None)
    with text_output(out) as write, to_page as write_page:

        def handle(records: list[Record], _: Reading) -> None:
            for record, each in zip(records, model.explain([x.text for x in records]), strict=True):
                write(json_line(record.id, each))
                if write_page:
                    write_page(page.section(record.id, record.text, each))

        if write_page:
            write_page(
                page.start(f"Predictions for {Path(file).name if file != STDIN else 'your texts'}")
            )
        in_batches(file, dataclasses.replace(options, multi_label=model.multi_label), handle)
        if write_page:
            write_page(page.end())


def load_with_named_classes(name: str) -> Classifier:
    """Loads a model with its classes as strings, as all labels are in files."""
    model = folder.load(name)
    return dataclasses.replace(model, classes=class_names(model.classes))


class Answer(NamedTuple):
    """A record with its probabilities [classes], and that of its predicted label or labels."""

    record: Record
    probabilities: np.ndarray
    confidence: float

    @classmethod
    def of(cls, model: Classifier, record: Record, probabilities_C: np.ndarray) -> Self:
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
        model: Classifier,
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
