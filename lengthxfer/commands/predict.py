"""`lengthxfer predict` and `lengthxfer explain`: one line of output for each record."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lengthxfer.commands.inputs import in_batches
from lengthxfer.commands.outputs import (
    check_output,
    is_same_place,
    is_stream,
    json_line,
    text_output,
)
from lengthxfer.commands.page import Page
from lengthxfer.commands.table_files import TABLE_FORMATS, as_json, table_output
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
    unsure: list[Answer] = []

    def handle(records: list[Record], reading: Reading) -> None:
        rows = zip(records, model.probabilities([x.text for x in records]), strict=True)
        answers = [Answer.of(model, *row) for row in rows]
        if least_sure:
            answers = unsure + answers
            texts, sureness = [x.record.text for x in answers], [x.confidence for x in answers]
            unsure[:] = [answers[i] for i in to_label_next(texts, sureness, least_sure)]
        else:
            output.write(answers, reading.kept)

    with output:
        options = dataclasses.replace(options, multi_label=model.multi_label)
        reading = in_batches(file, options, handle)
        output.write(unsure, reading.kept)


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


class AnswerFile(contextlib.ExitStack):
    """Where answers go, and which fields they have. The file is whole when its `with` ends.

    Args:
        name: Of the file. None is standard output.
        format: "jsonl", or one of `TABLE_FORMATS`. None goes by the name.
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
        super().__init__()
        suffix = Path(name or "").suffix.lower()
        if not format and suffix in (".tsv", ".xls", ".ods", ".gz"):
            raise UserError(
                f"can't write a {suffix} file; name a .csv, .jsonl, .parquet or .xlsx one"
            )
        self._model, self._name, self._format = model, name, format or suffix[1:]
        if self._format in ("parquet", "xlsx") and is_stream(name):
            raise UserError(f"{self._format} can't be written to a stream; name a file")
        self._write: Callable[[Iterable[Answer]], object] | None = None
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

    def write(self, answers: Iterable[Answer], kept: Sequence[str] = ()) -> None:
        """Writes answers. The first call opens the file, since only then are `kept` names known."""
        self._write = self._write or self._open(kept)
        self._write(answers)

    def _open(self, kept: Sequence[str]) -> Callable[[Iterable[Answer]], object]:
        # A value of each column's type, so that a table without rows has them too.
        label = () if self._model.multi_label else ""
        extras = {"expected_rating": 0.0, "abstained": False, "confidence": 0.0, "text": ""}
        ours: dict[str, Any] = {self._label: label}
        ours |= {f"p_{name}": 0.0 for name in self._model.classes}
        ours |= {"blank": False} | {name: extras.get(name, label) for name in self._extras}
        names = _without_clashes(kept, ["id", "probabilities", *ours])
        if self._format in TABLE_FORMATS:
            columns = dict.fromkeys(["id", *names]) | ours
            write_rows = self.enter_context(table_output(self._name, self._format, columns))
            return lambda answers: write_rows(map(self._row, answers))
        write = self.enter_context(text_output(self._name))
        return lambda answers: write("".join(self._line(x, names) for x in answers))

    def _line(self, answer: Answer, names: list[str]) -> str:
        kept = dict(zip(names, map(as_json, answer.record.kept), strict=True))
        return json_line(answer.record.id, kept | self._fields(answer))

    def _row(self, answer: Answer) -> list[Any]:
        fields = self._fields(answer)
        label = fields[self._label]
        return [
            answer.record.id,
            *answer.record.kept,
            tuple(label) if isinstance(label, list) else label,
            *fields["probabilities"].values(),
            "blank" in fields,
            *(fields[name] for name in self._extras),
        ]

    def _fields(self, answer: Answer) -> dict[str, Any]:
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
        return fields


def _without_clashes(kept: Sequence[str], ours: Sequence[str]) -> list[str]:
    """Returns the kept names, with `input_` before each that is taken, and prints those."""
    names: list[str] = []
    taken = {name.casefold() for name in ours}  # SQL engines and Excel's tables ignore case.
    originals = {name.casefold() for name in kept}
    for original in kept:
        name = original
        while name.casefold() in taken or (name != original and name.casefold() in originals):
            name = f"input_{name}"
        if name != original:
            print(f"The kept column {original!r} is written as {name!r}.", file=sys.stderr)
        taken.add(name.casefold())
        names.append(name)
    return names
