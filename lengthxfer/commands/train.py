"""`lengthxfer train`: from a labelled file to a saved model."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from lengthxfer.commands.terminal import table
from lengthxfer.data.classes import checked_classes, in_class_order
from lengthxfer.data.own_files import read_unlabelled
from lengthxfer.data.records import STDIN, RecordFile
from lengthxfer.data.records.reading import ReadOptions, Record, label_name
from lengthxfer.data.training_set import ClassWeights, training_set
from lengthxfer.errors import UserError
from lengthxfer.inference import folder
from lengthxfer.limits import MOST_CLASSES
from lengthxfer.tasks.presets import Request

_MOST_CLASSES_LISTED = 30


def train(
    file: str,
    unlabeled: str | None,
    options: ReadOptions,
    request: Request,
    class_weights: Sequence[str] | None,
    out: str,
    overwrite: bool,
) -> None:
    seed, weights = request.check().seed, _parse_weights(class_weights)
    folder.check_destination(out, overwrite=overwrite)
    if file == unlabeled == STDIN:
        raise UserError("only one of the two files can be standard input")
    records = _read(RecordFile(file, options, labelled=True))
    texts, labels = [record.text for record in records], [record.label for record in records]
    others = [x.text for x in read_unlabelled(unlabeled, options, _read)] if unlabeled else []
    counts = Counter(labels)
    if 0 < len(counts) <= MOST_CLASSES:
        commonest = dict(counts.most_common(_MOST_CLASSES_LISTED))
        listed = [(label, counts[label]) for label in in_class_order(counts) if label in commonest]
        print("", table(["Label", "texts"], listed), sep="\n")
        print(f"and {len(counts) - len(listed)} more\n" if len(counts) > len(listed) else "")
    data = training_set(texts, labels, weights, seed)
    config, choices = request.settle(data, texts, others)
    print(*choices, sep="\n", flush=True)
    _warn(data.warnings)

    from lengthxfer.tasks import own_texts  # Late, so that a bad file is reported at once.

    model = own_texts.fit(config, data, others, lambda x: folder.save(x, out, overwrite=overwrite))
    scores = model.about["validation"]
    names = {"model": config.model.name, "constant": "constant answer", "tfidf": "TF-IDF"}
    rows = [[title, *scores[name].values()] for name, title in names.items()]
    kind = "held-out" if scores["held_out"] else "training"
    print(f"\nValidation on {scores['texts']:,} {kind} texts, of the labelled texts' length:")
    print(table(["", "accuracy", "balanced accuracy"], rows))
    if model.calibration:
        shares = zip(model.classes[:_MOST_CLASSES_LISTED], model.calibration.shares, strict=False)
        listed_shares = ", ".join(f"{label!r} {share:.0%}" for label, share in shares)
        kind = "ratings" if model.calibration.rating_variance else "classes"
        print(f"\nCalibrated for the other length, taking its {kind} to be {listed_shares}")
    print(f"\nSaved the model in {out}", flush=True)
    _warn(model.about["warnings"])


def _read(file: RecordFile) -> list[Record]:
    records, labels = [], set()
    for record in file.with_text():
        records.append(record)
        labels.add(record.label)
        if len(labels) > MOST_CLASSES:
            checked_classes([each.label for each in records])
    print(*file.reading.account(), sep="\n", flush=True)
    if not records:
        raise UserError(f"{file.reading.name} has no usable rows")
    return records


def _parse_weights(arguments: Sequence[str] | None) -> ClassWeights:
    if not arguments or list(arguments) == ["balanced"]:
        return "balanced" if arguments else None
    pairs = [argument.rpartition("=") for argument in arguments]
    with contextlib.suppress(ValueError):
        if all(label for label, _, _ in pairs):
            return {label_name(label): float(weight) for label, _, weight in pairs}
    raise UserError("--class-weight takes 'balanced', or LABEL=WEIGHT once for each label")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
