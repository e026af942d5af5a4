"""Records in and text out, a batch at a time."""

import contextlib
import csv
import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from lengthxfer.console import raising_on_sigterm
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
from lengthxfer.storage import atomic_file, check_writable
from lengthxfer.text.words import is_blank

Write = Callable[[str], object]
_STDIN_DESCRIPTOR = 0
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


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
    file, wanted = (
        RecordFile(name, options, labelled=False),
        "--labels takes a table with a column 'label'",
    )
    try:
        records = list(file.with_text())
    except UserError as error:
        cause = re.split("; (?:pass )?--", str(error))[0]  # No flag applies to this file.
        raise UserError(f"{wanted}: {cause}") from None
    if "label" not in map(str.casefold, file.reading.kept):
        raise UserError(f"{wanted}, which {name} lacks")
    found: dict[str, str] = {}
    for record in records:
        label, description = (
            label_name(record.text),
            "".join(str(x or "") for x in record.kept[:-1]),
        )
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


def check_output(name: str | None, *inputs: str) -> None:
    """Refuses, before any work, a file that can't be written or that the command reads."""
    written = _regular_file(_STDOUT_DESCRIPTOR if name is None or name == STDIN else name)
    for each in inputs:
        if written and written == _regular_file(_STDIN_DESCRIPTOR if each == STDIN else each):
            output = "standard output" if name in (None, STDIN) else name
            raise UserError(f"{output} is also an input; write to another file")
    if name is None or name == STDIN:
        return
    path = Path(name).expanduser()
    if path.is_dir() or name.endswith("/"):
        raise UserError(f"{name!r} is a folder; name a file to write")
    for folder in (Path(x).expanduser() for x in inputs if x != STDIN):
        if folder.is_dir() and path.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{name} lies inside the input {folder}; write somewhere else")
    if not path.exists():
        check_writable(path)


def is_same_place(name: str, other: str) -> bool:
    return Path(name).expanduser().resolve() == Path(other).expanduser().resolve()


def is_stream(name: str | None) -> bool:
    """Whether output goes to something that is open already, or that can't be replaced."""
    if name is None or name == STDIN or re.fullmatch(r"/(dev|proc/\w+)/fd/\d+", name):
        return True
    if file := _regular_file(name):
        return file in (_regular_file(_STDOUT_DESCRIPTOR), _regular_file(_STDERR_DESCRIPTOR))
    return Path(name).expanduser().exists()


def _regular_file(name_or_descriptor: str | int) -> tuple[int, int] | None:
    """The device and inode of a regular file, however it is reached; None for anything else."""
    try:
        if isinstance(name_or_descriptor, int):
            status = os.fstat(name_or_descriptor)
        else:
            status = Path(name_or_descriptor).expanduser().stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextlib.contextmanager
def binary_output(name: str | None) -> Iterator[IO[bytes]]:
    """Opens a stream, or a file that appears only once it is whole."""
    if name is None or name == STDIN:
        yield sys.stdout.buffer
    elif is_stream(name):
        with Path(name).expanduser().open("ab") as stream:
            yield stream
    else:
        with (
            raising_on_sigterm("Got SIGTERM, and wrote no file."),
            _naming_a_closed_pipe(name),
            atomic_file(Path(name).expanduser().resolve()) as file,
        ):
            yield file


@contextlib.contextmanager
def text_output(name: str | None) -> Iterator[Write]:
    """Opens `binary_output` for UTF-8 text."""
    with binary_output(name) as file:

        def write(text: str) -> None:
            file.write(text.encode(errors="backslashreplace"))
            file.flush()

        yield write


@contextlib.contextmanager
def _naming_a_closed_pipe(name: str) -> Iterator[None]:
    """A closed pipe ends a command in silence, which would hide that a file is missing."""
    try:
        yield
    except BrokenPipeError:
        print(f"{name} was not written, since the output's reader stopped early", file=sys.stderr)
        raise


def json_line(id_: Any, prediction: Mapping[str, Any]) -> str:
    text = json.dumps({"id": id_, **prediction}, ensure_ascii=False)
    # Some readers also end a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def csv_line(cells: Sequence[Any]) -> str:
    csv.writer(line := io.StringIO()).writerow(map(_never_a_formula, cells))
    return line.getvalue()


def _never_a_formula(cell: Any) -> Any:
    """Quotes a text that a spreadsheet would run as a formula."""
    starts_like_one = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
    return f"'{cell}" if starts_like_one and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell
