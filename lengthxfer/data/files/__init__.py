"""Users' files, in the forms that people save them in, as a stream of records. Internal."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.files.sources import Line, Pipe, decoded_lines, folder_files, joined, unpacked
from lengthxfer.data.files.tables import read_parquet, read_workbook
from lengthxfer.data.files.text_formats import read_text
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import MAX_CHARACTERS, UserError
from lengthxfer.text.words import is_blank, single_spaced

STDIN = "-"
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"
_ADVICE = ", or pass --encoding, such as cp949 or cp1252"
_NOT_ONE_TEXT = re.compile(
    r"\.(csv|tsv|jsonl?|xlsx?|ods|parquet|docx?|odt|rtf|pdf|png|jpe?g|gif|zip|tar|db|ini)(\.gz)?$",
    re.IGNORECASE,
)
_SPLITS = {"train", "training", "test", "dev", "val", "valid", "validation"}
_MAX_CLASS_FILES = 20  # More files than this are more likely texts than classes.


class RecordFile:
    """A file, a folder, or standard input. Iterate once; `reading` then has the account.

    With `labelled`, rows without a label are skipped and counted. Without it, no label is read.
    """

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        *,
        labelled: bool,
        before_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self._path = None if name == STDIN else Path(name).expanduser()
        self._before_waiting = before_waiting
        self.reading = Reading(name if self._path else "standard input", options, labelled=labelled)
        if self._path and not (name and self._path.exists()):
            raise UserError(f"there is no file or folder {name!r}")

    def __iter__(self) -> Iterator[Record]:
        labelled, is_multi = self.reading.labelled, self.reading.options.multi_label
        records = (x for x in self._records() if x.label is not None or not labelled)
        return _one_for_each_text(records, self.reading) if labelled and is_multi else records

    def with_text(self) -> Iterator[Record]:
        """For training, where a blank text is skipped and counted."""
        for record in self:
            if is_blank(record.text):
                self.reading.skip(record.place, "blank text")
            else:
                yield record

    def _records(self) -> Iterator[Record]:
        path, reading = self._path, self.reading
        if path and path.is_dir():
            yield from _read_folder(path, reading)
            return
        if reading.suffix == ".zip":
            raise UserError(f"{reading.name} is a zip file; unzip it first")
        with path.open("rb") if path else contextlib.nullcontext() as raw:
            if not (path and path.is_file()):
                reading.pipe = Pipe(raw.fileno() if raw else 0, self._before_waiting)
            with unpacked(reading.pipe or raw, reading.name) as file:
                # Not by the suffix alone: chardet may take a Parquet file for UTF-16.
                start = file.peek()
                if reading.pipe and start.startswith((_ZIP, _PARQUET)):
                    raise UserError("xlsx and Parquet can't be read from a pipe; name the file")
                if start.startswith(_ZIP) or reading.suffix == ".xlsx":
                    yield from read_workbook(file, reading)
                elif start.startswith(_PARQUET) or reading.suffix == ".parquet":
                    yield from read_parquet([(file, {})], reading)
                else:
                    lines = decoded_lines(file, reading.encoding(file), reading.name, _ADVICE)
                    yield from read_text(lines, reading)


def _one_for_each_text(records: Iterator[Record], reading: Reading) -> Iterator[Record]:
    """Where no row has several labels, joins those of the rows that share a text."""
    rows: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        rows[single_spaced(record.text)].append(record)
        if len(record.label or ()) > 1:
            yield from itertools.chain(*rows.values(), records)
            return
    for twins in rows.values():
        if len({x.label for x in twins}) > 1:
            reading.note("rows with the same text are one text, with all their labels")
            labels = dict.fromkeys(name for x in twins for name in x.label or ())
            twins = [twins[0]._replace(label=tuple(labels))]
        yield from twins


def _read_folder(folder: Path, reading: Reading) -> Iterator[Record]:
    """Reads each file as one text, whose label is its top subfolder."""
    files = [path.relative_to(folder) for path in folder_files(folder)]
    if files and all(path.suffix == ".parquet" for path in files):  # As Spark writes a table.
        parts = [(folder / x, dict(re.findall("([^/]+)=([^/]*)/", x.as_posix()))) for x in files]
        yield from read_parquet(parts, reading)
        return
    reading.unit = "file"
    if reading.options.where and not reading.options.borrowed:
        raise UserError(f"{reading.name} has no columns for --where")
    reading.check_kept_without_columns()
    subfolders = Counter(path.parts[0].lower() for path in files if len(path.parts) > 1)
    by_line = reading.options.input_format == "lines"
    if reading.labelled:
        by_line = by_line or (not subfolders and len(files) <= _MAX_CLASS_FILES)
        classes = set(subfolders) or {path.stem.lower() for path in files if by_line}
        if classes <= _SPLITS:
            raise UserError(
                f"{reading.name} needs a subfolder for each class, named after it; "
                "for a file per class with one text to a line, pass --input-format lines"
            )
        if not by_line and max(subfolders.values()) == 1:
            reading.warnings.append(
                "each file is one text; for one to a line, pass --input-format lines"
            )
    reading.note("one text to a line" if by_line else "one text to a file")
    for path in files:
        place = path.as_posix()
        label = path.parts[0] if len(path.parts) > 1 else None
        with _lines(folder / path, reading) as lines:
            if lines is None:
                reading.skip(place, "not a text file")
            elif by_line:
                label = label if subfolders else Path(path.name.removesuffix(".gz")).stem
                for number, line in lines:
                    yield reading.record(f"{place}:{number}", line, label, id=f"{place}:{number}")
            else:
                yield reading.record(place, joined(lines, MAX_CHARACTERS), label, id=place)


@contextlib.contextmanager
def _lines(path: Path, reading: Reading) -> Iterator[Iterator[Line] | None]:
    if not path.is_file() or _NOT_ONE_TEXT.search(path.name):
        yield None
        return
    with path.open("rb") as packed, unpacked(packed, path) as file:
        encoding = reading.encoding(file)
        yield decoded_lines(file, encoding, path, _ADVICE) if encoding else None
