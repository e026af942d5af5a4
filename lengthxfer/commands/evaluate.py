"""`lengthxfer evaluate`: a saved model's scores on a labelled file."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lengthxfer.commands.predict import load_with_named_classes
from lengthxfer.commands.scorecard import (
    PLOT_FORMATS,
    Scorecard,
    band_name,
    plot_accuracy_by_length,
)
from lengthxfer.commands.streams import check_output, in_batches, text_output
from lengthxfer.commands.terminal import table
from lengthxfer.data.classes import class_finder
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError, quoted
from lengthxfer.storage import atomic_file
from lengthxfer.text.sentences import count_words, normalise

_MAX_CLASSES_IN_A_PRINTED_MATRIX = 30
_BAR = 30


def evaluate(
    model_name: str, file: str, options: ReadOptions, as_json: bool, plot: str | None
) -> None:
    """Scores the model's predictions against the file's labels, and prints the report."""
    plot_format = Path(plot or "").suffix.lower()[1:]
    if plot and plot_format not in PLOT_FORMATS:
        raise UserError(f"--plot must end in one of {', '.join(PLOT_FORMATS)}")
    check_output(plot, file, model_name)
    model = load_with_named_classes(model_name)
    classes = list(map(str, model.classes))
    card, number_of = Scorecard(classes), class_finder(classes)
    scored = 0

    def number(record: Record, reading: Reading) -> int:
        label = str(record.label)
        if (found := number_of(label)) is None:
            raise reading.error(
                record.place,
                f"the label {quoted([label])} is not one of the model's ({quoted(classes)}); "
                "correct it, or pass --label-column",
            )
        return found

    def handle(records: list[Record], reading: Reading) -> None:
        nonlocal scored
        labels = [number(record, reading) for record in records]
        predictions = model.probabilities([record.text for record in records]).argmax(axis=1)
        for record, label, prediction in zip(records, labels, predictions, strict=True):
            card.add(label, prediction, count_words(normalise(record.text)))
        scored += len(records)

    reading = in_batches(file, options, handle, labelled=True)
    if not scored:
        raise UserError(f"{reading.name} has no labelled rows to score")
    scores = card.scores()
    with text_output(None) as write:
        write(
            (json.dumps(scores, ensure_ascii=False) if as_json else "\n".join(_report(scores)))
            + "\n"
        )
    if plot:
        with atomic_file(Path(plot).expanduser().resolve()) as image:
            plot_accuracy_by_length(scores, image, plot_format)


def _report(scores: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lines and tables of the printed report."""
    yield (
        f"Accuracy {scores['accuracy']:.3f} on {scores['texts']:,} texts "
        f"(best constant answer {scores['constant_accuracy']:.3f})"
    )
    yield f"Macro F1 {scores['macro_f1']:.3f}"
    if "rmse" in scores:
        yield f"RMSE {scores['rmse']:.3f}"
    by_class = [[name, *each.values()] for name, each in scores["per_class"].items()]
    yield "\n" + table(["Class", "precision", "recall", "F1", "texts"], by_class)
    if len(names := scores["classes"]) <= _MAX_CLASSES_IN_A_PRINTED_MATRIX:
        rows = [[name, *row] for name, row in zip(names, scores["confusion_matrix"], strict=True)]
        yield "\nConfusion matrix\n" + table(["true \\ predicted", *names], rows)
    else:
        yield "\nThe confusion matrix is too wide to print; --json has it."
    bands = [
        [
            band_name(x),
            x["texts"],
            x["accuracy"],
            ("#" * round(x["accuracy"] * _BAR)).ljust(_BAR, "."),
        ]
        for x in scores["by_length"]
    ]
    yield "\nAccuracy by length\n" + table(["Words", "texts", "accuracy", ""], bands)
