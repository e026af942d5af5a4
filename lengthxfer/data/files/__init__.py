"""Users' files, in the forms that people save them in, as a stream of records. Internal."""

import codecs
import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lengthxfer.data.files import line_formats, sources, tables
from lengthxfer.data.files.columns import names_the_text
from lengthxfer.data.files.folders import read_folder
from lengthxfer.data.files.reading import Reading, ReadOptions, Record
from lengthxfer.errors import UserError
from lengthxfer.text.sentences import is_blank

STDIN = "-"
_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
_TEXT_READERS = {
    "csv": tables.read_delimited,
    tables.STRICT_CSV: tables.read_delimited,
    "jsonl": line_formats.read_json,
    "fasttext": line_formats.read_fasttext,
    "dat": line_formats.read_dat,
    "lines": line_formats.read_plain_lines,
}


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
        _check(options)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records():
            if self.reading.labelled and record.label is None:
                self.reading.skip(record.place, "no label")
            else:
                yield record

    def with_text(self) -> Iterator[Record]:
        """For training, where a blank text is skipped and counted."""
        for record in self:
            if is_blank(record.text):
                self.reading.skip(record.place, "blank text")
            else:
                yield record

    def _records(self) -> Iterator[Record]:
        if self._path and self._path.is_dir():
            yield from read_folder(self._path, self.reading)
            return
        with self._open() as source:
            for mark, read in (
                (sources.ZIP, tables.read_workbook),
                (sources.PARQUET, tables.read_parquet),
            ):
                if source.start.startswith(mark):
                    with source.seekable() as file:
                        yield from read(file, self.reading)
                    return
            lines = sources.Lines(source, self.reading)
            yield from _TEXT_READERS[self._text_format(lines.head)](lines, self.reading)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sources.Source]:
        if self._path and self._path.is_file():
            yield sources.FileSource(self._path, self.reading.name)
            return
        with contextlib.ExitStack() as stack:
            descriptor = stack.enter_context(self._path.open("rb")).fileno() if self._path else 0
            pipe = sources.PipeSource(descriptor, self._before_waiting)
            if pipe.start.startswith(sources.GZIP):
                copy = stack.enter_context(pipe.seekable())
                yield sources.FileSource(Path(copy.name), self.reading.name)
            else:
                yield pipe

    def _text_format(self, head: list[sources.Line]) -> str:
        options, suffix = self.reading.options, self.reading.suffix
        if suffix in (".xlsx", ".parquet"):
            raise UserError(f"{self.reading.name} is damaged, or is not an {suffix} file")
        if known := options.input_format or _BY_SUFFIX.get(suffix):
            return known
        first = next((line for _, line in head if line.strip()), "")
        if re.match(r'\s*(\[\s*)?\{\s*"', first):
            return "jsonl"
        if line_formats.FASTTEXT_LABEL.search(first):
            return "fasttext"
        if line_formats.DAT_LINE.fullmatch(first):
            return "dat"
        is_one_column = suffix != ".txt" and len(head) > 1 and names_the_text(first)
        is_asked_for = options.text_column or options.separator
        is_table = is_one_column or is_asked_for or tables.is_table(head, self.reading)
        return "csv" if is_table else "lines"


def _check(options: ReadOptions) -> None:
    if options.input_format not in ("", *_TEXT_READERS):
        choices = ", ".join(_TEXT_READERS)
        raise UserError(f"{options.flag('input_format')} must be one of {choices}")
    if len(options.separator) > 1 or options.separator in ('"', "\n", "\r"):
        raise UserError(f"{options.flag('separator')} must be one character, or 'tab'")
    try:
        b"\0\0\0\0".decode(codecs.lookup(options.encoding or "utf-8").name, "replace")
    except (LookupError, UnicodeError):
        flag = options.flag("encoding")
        raise UserError(f"{flag}: there is no text encoding {options.encoding!r}") from None
