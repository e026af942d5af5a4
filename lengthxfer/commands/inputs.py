"""Reading the files that a command names, and printing what was read."""

import re
import sys
from collections.abc import Callable
from typing import Any

from lengthxfer.data.classes import checked_classes, classes_of_label_sets
from lengthxfer.data.files import STDIN, RecordFile
from lengthxfer.data.files.labels import label_name
from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.own_sets import read_other_file
from lengthxfer.data.own_splits import OwnTexts
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import MAX_CLASSES, UserError
from lengthxfer.evaluation.predictions import blank_answer
from lengthxfer.inference.classifier import CHARACTERS_AT_ONCE, TEXTS_AT_ONCE
from lengthxfer.text.words import is_blank


def in_batches(
    name: str,
    options: ReadOptions,
    handle: Callable[[list[Record], Reading], None],
    *,
    labelled: bool = False,
    for_blank: str = "",
) -> Reading:
    """Calls `handle` on batches of records, early if a pipe pauses, then prints what was read."""
    pending: list[Record] = []
    characters = blank = 0

    def flush() -> None:
        nonlocal pending, characters
        batch, pending, characters = pending, [], 0
        if batch:
            handle(batch, file.reading)

    file = RecordFile(name, options, labelled=labelled, before_waiting=flush)
    for record in file:
        pending.append(record)
        characters += len(record.text) + sum(len(str(value)) for value in record.kept)
        blank += is_blank(record.text)
        if len(pending) == TEXTS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            flush()
    flush()
    print(*file.reading.summary(), sep="\n", file=sys.stderr)
    if blank:
        answer = for_blank or blank_answer(multi_label=options.multi_label)
        print(f"  blank texts, given {answer}: {blank:,}", file=sys.stderr)
    return file.reading


def read_training_files(
    file: str | None, unlabeled: str | None, target_labeled: str | None, options: ReadOptions
) -> OwnTexts:
    """Reads the files that are named, and prints what it read. The options describe the first."""
    if [file, unlabeled, target_labeled].count(STDIN) > 1:
        raise UserError("only one of the files can be standard input")
    if file is None and unlabeled and not target_labeled:
        pool = _read(RecordFile(unlabeled, options, labelled=False))
        return OwnTexts([], [], [x.text for x in pool], classes=[] if options.multi_label else None)
    if file is None:
        raise UserError("without a labelled FILE, give --unlabeled and no --target-labeled")
    records = _read(RecordFile(file, options, labelled=True))
    labels: list[Any] = [record.label for record in records]
    classes = classes_of_label_sets(labels) if options.multi_label else None
    others = read_other_file(unlabeled, options, _read, labelled=False) if unlabeled else []
    target = (
        read_other_file(target_labeled, options, _read, labelled=True) if target_labeled else []
    )
    return OwnTexts(
        [record.text for record in records],
        labels,
        unlabelled=[record.text for record in others],
        target_texts=[record.text for record in target],
        target_labels=[record.label for record in target],
        classes=classes,
    )


def read_descriptions(name: str) -> dict[str, str]:
    """Reads a table with the column `label`, and perhaps `description`."""
    options = ReadOptions(text_column="label", keep_column=("description", "label"), borrowed=True)
    file = RecordFile(name, options, labelled=False)
    wanted = "--labels takes a table with a column 'label'"
    try:
        records = list(file.with_text())
    except UserError as error:
        cause = re.split("; (?:pass )?--", str(error))[0]  # No flag applies to this file.
        raise UserError(f"{wanted}: {cause}") from None
    if "label" not in map(str.casefold, file.reading.kept):
        raise UserError(f"{wanted}, which {name} lacks")
    found: dict[str, str] = {}
    for record in records:
        label = label_name(record.text)
        description = "".join(str(x or "") for x in record.kept[:-1])
        found[label] = f"{found.get(label, '')} {description}".strip()
    print(f"{name}: {len(found):,} labels, {sum(map(bool, found.values())):,} with a description")
    return found


def _read(file: RecordFile) -> list[Record]:
    records: list[Any] = []
    labels: set[str | None] = set()
    for record in file.with_text():
        records.append(record)
        labels.update(record.label if isinstance(record.label, tuple) else [record.label])
        if len(labels) > MAX_CLASSES:  # Either check then refuses it, before the rest is read.
            check = classes_of_label_sets if isinstance(record.label, tuple) else checked_classes
            check([each.label for each in records])
    print(*file.reading.summary(), sep="\n", flush=True)
    if not records:
        raise UserError(f"{file.reading.name} has no usable rows")
    return records
