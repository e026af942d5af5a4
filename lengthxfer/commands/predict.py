"""`lengthxfer predict` and `lengthxfer explain`: one line of output for each record."""

import contextlib
import dataclasses
from pathlib import Path

from lengthxfer.commands.answers import Answer, AnswerFile
from lengthxfer.commands.page import Page
from lengthxfer.commands.streams import (
    check_output,
    in_batches,
    is_same_place,
    json_line,
    text_output,
)
from lengthxfer.data.classes import class_names
from lengthxfer.data.files import STDIN
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError
from lengthxfer.evaluation.predictions import to_label_next
from lengthxfer.inference import folder
from lengthxfer.inference.model import TrainedModel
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


def load_with_named_classes(name: str) -> TrainedModel:
    """Loads a model with its classes as strings, as all labels are in files."""
    model = folder.load(name)
    return dataclasses.replace(model, classes=class_names(model.classes))
