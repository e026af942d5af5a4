"""`lengthxfer predict` and `lengthxfer explain`: one line of output for each record."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from lengthxfer.commands.page import Page
from lengthxfer.commands.streams import (
    check_output,
    csv_line,
    in_batches,
    is_stream,
    json_line,
    text_output,
)
from lengthxfer.data.files import STDIN
from lengthxfer.data.files.reading import Reading, ReadOptions, Record, label_name
from lengthxfer.errors import UserError
from lengthxfer.inference import folder
from lengthxfer.inference.model import TrainedModel


def predict(
    model_name: str, file: str, options: ReadOptions, out: str | None, format: str | None
) -> None:
    check_output(out, file, model_name)
    suffix = Path(out or "").suffix.lower()
    if not format and suffix in (".tsv", ".xlsx", ".xls", ".parquet", ".gz"):
        raise UserError(f"can't write a {suffix} file; name a .csv or .jsonl one")
    model, is_csv = load_with_named_classes(model_name), (format or suffix[1:]) == "csv"
    with text_output(out) as write:

        def line(record: Record, prediction: dict[str, Any]) -> str:
            if not is_csv:
                return json_line(record.id, prediction)
            flag = "true" if "blank" in prediction else "false"
            return csv_line(
                [record.id, prediction["label"], *prediction["probabilities"].values(), flag]
            )

        def handle(records: list[Record], _: Reading) -> None:
            rows = zip(records, model.probabilities([x.text for x in records]), strict=True)
            write("".join(line(x, model.describe(x.text, row)) for x, row in rows))

        if is_csv:
            mark = "" if is_stream(out) else "\ufeff"  # Excel needs it to read UTF-8.
            write(mark + csv_line(["id", "label", *(f"p_{x}" for x in model.classes), "blank"]))
        in_batches(file, options, handle)


def explain(
    model_name: str, file: str, options: ReadOptions, out: str | None, html: str | None
) -> None:
    check_output(out, file, model_name)
    check_output(html, file, model_name)
    if html and Path(html).resolve() == Path(out or STDIN).resolve():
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
        in_batches(file, options, handle)
        if write_page:
            write_page(page.end())


def load_with_named_classes(name: str) -> TrainedModel:
    """Loads a model with its classes as strings, as all labels are in files."""
    model = folder.load(name)
    names = [label if isinstance(label, str) else label_name(label) for label in model.classes]
    return dataclasses.replace(model, classes=list(names))
