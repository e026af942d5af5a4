"""`lengthxfer evaluate`: a saved model's scores on a labelled file."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from lengthxfer.commands.inputs import in_batches
from lengthxfer.commands.outputs import check_output, is_same_place, text_output
from lengthxfer.commands.predict import Answer, AnswerFile, load_with_named_classes
from lengthxfer.data.classes import class_finder
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError, quoted
from lengthxfer.evaluation.metrics import wilson_interval
from lengthxfer.evaluation.scorecard import Scorecard
from lengthxfer.storage import atomic_file
from lengthxfer.terminal import table

_TITLES = {
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "rmse": "RMSE",
    "auc": "AUC",
    "log_loss": "Log loss",
}
_MAX_CLASSES_IN_A_PRINTED_MATRIX = 30
_BAR = 30
_PLOT_FORMATS = ("png", "svg", "pdf")


def evaluate(
    model_name: str,
    file: str,
    options: ReadOptions,
    *,
    as_json: bool,
    plot: str | None,
    mistakes: str | None,
) -> None:
    """Scores the model's predictions against the file's labels, and prints the report."""
    plot_format = Path(plot or "").suffix.lower()[1:]
    if plot and plot_format not in _PLOT_FORMATS:
        raise UserError(f"--plot must end in one of {', '.join(_PLOT_FORMATS)}")
    for output in plot, mistakes:
        check_output(output, file, model_name)
    if mistakes == "-" or (mistakes and plot and is_same_place(mistakes, plot)):
        raise UserError("--mistakes needs a file of its own")
    model = load_with_named_classes(model_name)
    mistakes_file = AnswerFile(model, mistakes, None, with_text=True, with_truth=True)
    classes = list(map(str, model.classes))
    card = Scorecard(classes, multi_label=model.multi_label, ratings=model.ratings)
    number_of, scored = class_finder(classes), 0
    wrong: list[Answer] = []

    def number(label: str, record: Record, reading: Reading) -> int:
        if (found := number_of(label)) is None:
            raise reading.error(
                record.place,
                f"the label {quoted([label])} is not one of the model's ({quoted(classes)}); "
                "correct it, or pass --label-column",
            )
        return found

    def truth(record: Record, reading: Reading) -> Any:
        if isinstance(record.label, tuple):
            return np.isin(range(len(classes)), [number(x, record, reading) for x in record.label])
        return number(str(record.label), record, reading)

    def handle(records: list[Record], reading: Reading) -> None:
        nonlocal scored
        true = np.array([truth(record, reading) for record in records])
        texts = [record.text for record in records]
        probabilities = model.probabilities(texts)
        is_right = card.add(true, probabilities, texts)
        if mistakes:
            for i in np.flatnonzero(~is_right):
                names = np.array(classes, object)[true[i]]
                label = tuple(names) if model.multi_label else names
                wrong.append(Answer.of(model, records[i]._replace(label=label), probabilities[i]))
        scored += len(records)

    known: dict[str, Any] = {"multi_label": model.multi_label, "ordinal": bool(model.ratings)}
    options = dataclasses.replace(options, keep_label=(*options.keep_label, *classes), **known)
    reading = in_batches(file, options, handle, labelled=True)
    if not scored:
        raise UserError(f"{reading.name} has no labelled rows to score")
    scores = card.scores()
    if mistakes:
        with mistakes_file:
            mistakes_file.write(sorted(wrong, key=lambda answer: -answer.confidence))
    if plot:
        with atomic_file(Path(plot).expanduser().resolve()) as image:
            plot_scores(scores, image, plot_format)
    # Last, so that a pipe that closes early costs no file.
    report = json.dumps(scores, ensure_ascii=False) if as_json else "\n".join(_report(scores))
    with text_output(None) as write:
        write(report + "\n")


def _report(scores: Mapping[str, Any]) -> Iterator[str]:
    """Yields the lines and tables of the printed report."""

    def interval(name: str) -> str:
        return "95% interval {:.3f} to {:.3f}".format(*scores["intervals"][name])

    yield (
        f"Accuracy {scores['accuracy']:.3f} on {scores['texts']:,} texts "
        f"(best constant answer {scores['constant_accuracy']:.3f}), {interval('accuracy')}"
    )
    if "micro_f1" in scores:
        yield "  A text counts as right only if its whole set of labels is."
    yield from (f"{x} {scores[k]:.3f} ({interval(k)})" for k, x in _TITLES.items() if k in scores)
    by_class = [[name, *each.values()] for name, each in scores["per_class"].items()]
    yield "\n" + table(["Class", "precision", "recall", "F1", "texts"], by_class)
    names, confusion = scores["classes"], scores.get("confusion_matrix")
    if confusion and len(names) <= _MAX_CLASSES_IN_A_PRINTED_MATRIX:
        rows = [[name, *row] for name, row in zip(names, confusion, strict=True)]
        yield "\nConfusion matrix\n" + table(["true \\ predicted", *names], rows)
    elif confusion:
        yield "\nThe confusion matrix is too wide to print; --json has it."
    bands = [
        [
            _band_name(x),
            x["texts"],
            x["accuracy"],
            ("#" * round(x["accuracy"] * _BAR)).ljust(_BAR, "."),
        ]
        for x in scores["by_length"]
    ]
    yield "\nAccuracy by length\n" + table(["Words", "texts", "accuracy", ""], bands)
    cuts = [[f"{x['min_confidence']:g}", x["coverage"], x["accuracy"]] for x in scores["coverage"]]
    header = ["--min-confidence", "share answered", "accuracy"]
    yield "\nAccuracy against coverage\n" + table(header, cuts)


def plot_scores(scores: Mapping[str, Any], file: IO[bytes], format: str) -> None:
    """Draws the accuracy by length, by confidence and by coverage, with 95% intervals."""
    from matplotlib.figure import Figure

    bands, bins, cuts = scores["by_length"], scores["reliability"], scores["coverage"]
    widths = max(5, 0.8 * len(bands)), 4, 4
    figure = Figure(figsize=(sum(widths), 4), layout="constrained")
    length, reliability, coverage = figure.subplots(1, 3, sharey=True, width_ratios=widths)

    _draw(length, [f"{_band_name(band)}\n{band['texts']:,}" for band in bands], bands)
    length.axhline(
        scores["constant_accuracy"], color="grey", linestyle=":", label="best constant, overall"
    )
    length.set(ylim=(0, 1), xlim=(-0.5, len(bands) - 0.5), title="Accuracy by length")
    length.set(xlabel="Words in a text, and number of texts", ylabel="Accuracy")
    length.legend(loc="lower right", frameon=False)

    _draw(reliability, [each["confidence"] for each in bins], bins)
    reliability.axline((0, 0), (1, 1), color="grey", linewidth=0.8)
    reliability.set(xlim=(0, 1), title="Reliability", xlabel="Probability of the answer")

    _draw(coverage, [each["coverage"] for each in cuts], cuts)
    for index, each in enumerate(cuts[1:]):
        place = each["coverage"], each["accuracy"]
        style = {"textcoords": "offset points", "ha": "center", "fontsize": 8}
        coverage.annotate(
            f"{each['min_confidence']:g}", place, (0, -14 - 10 * (index % 2)), **style
        )
    coverage.set(xlim=(0, 1), title="Accuracy against coverage")
    coverage.set_xlabel("Share of texts answered, at each --min-confidence")
    figure.savefig(file, format=format, dpi=150)


def _draw(axes: Any, places: Sequence[Any], parts: Sequence[Mapping[str, Any]]) -> None:
    ends = [wilson_interval(round(x["accuracy"] * x["texts"]), x["texts"]) for x in parts]
    axes.vlines(places, *zip(*ends, strict=True), alpha=0.4, linewidth=3, label="95% interval")
    axes.plot(places, [x["accuracy"] for x in parts], "o-", clip_on=False, label="accuracy")


def _band_name(band: Mapping[str, Any]) -> str:
    start, end = band["from_words"], band["to_words"]
    return f"{start}+" if end is None else f"{start}-{end}" if end else "blank"
