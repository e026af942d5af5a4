"""The bytes of a file or a pipe, perhaps gzipped, and the lines that they decode to."""

import codecs
import contextlib
import gzip
import itertools
import os
import re
import select
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from lengthxfer.data.files import encodings
from lengthxfer.data.files.reading import Place, Reading
from lengthxfer.data.text_files import reporting_damage
from lengthxfer.errors import MOST_CHARACTERS, TEXT_TOO_LONG, UserError

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
Line = tuple[int, str]  # Its number, and its text without the line end.

BLOCK = 1 << 18
HEAD_LINES = 200
_PIPE_PATIENCE_SECONDS = 0.2
_LONGEST_LINE = 6 * MOST_CHARACTERS  # JSON may spell a character in six.
_NOT_TEXT = (b"%PDF-", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff", b"BZh9", b"\xfd7zXZ", ZIP)


class NotText(UserError):
    pass


class FileSource:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        with path.open("rb") as file:
            self._is_gzipped = file.read(2) == GZIP
        self.start = next(self.blocks(), b"")

    def blocks(self) -> Iterator[bytes]:
        opened = gzip.open(self._path) if self._is_gzipped else self._path.open("rb")  # noqa: SIM115
        with reporting_damage(self._name), opened as file:
            while block := file.read(BLOCK):
                yield block

    sample = blocks  # A file can be read twice, so all of it counts as evidence.

    def seekable(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return spooled(self.blocks()) if self._is_gzipped else self._path.open("rb")


class PipeSource:
    """Calls `before_waiting` when the writer pauses, so that answers so far can go out."""

    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        self._descriptor, self._before_waiting = descriptor, before_waiting
        self.start, self._has_ended = b"", False
        while not self._has_ended and len(self.start) < BLOCK:
            has_line = b"\n" in self.start.lstrip()
            if has_line and not self._is_ready(_PIPE_PATIENCE_SECONDS):
                break
            self.start += self._read()

    def blocks(self) -> Iterator[bytes]:
        yield self.start
        while not self._has_ended:
            if not self._is_ready(_PIPE_PATIENCE_SECONDS / 10):
                self._before_waiting()
            yield self._read()

    def sample(self) -> Iterator[bytes]:
        yield self.start if self._has_ended else self.start[: self.start.rfind(b"\n") + 1]

    def seekable(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return spooled(self.blocks())

    def _is_ready(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])

    def _read(self) -> bytes:
        block = os.read(self._descriptor, BLOCK)
        self._has_ended = not block
        return block


Source = FileSource | PipeSource


@contextlib.contextmanager
def spooled(blocks: Iterator[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(blocks)
        file.seek(0)
        yield file


class Lines:
    """A source as text. `head` holds its first lines, to tell the format from.

    Only a line feed ends a line, or a carriage return in a file that uses those.
    """

    def __init__(
        self, source: Source, reading: Reading, place: Place | None = None, usual: str = "utf-8"
    ) -> None:
        """Errors name the line, or else `place`. `usual` is the encoding of the files nearby."""
        self._source, self._reading, self._place = source, reading, place
        known = encodings.marked_encoding(source.start) or reading.options.encoding
        self._encoding = known or self._guess_encoding(usual)
        start = source.start.decode(self._encoding, "replace").removeprefix("\ufeff")
        controls = len(re.findall("[\0-\x08\x0e-\x19]", start))
        if source.start.startswith(_NOT_TEXT) or controls > 2 + len(start) // 50:
            raise NotText(reading.error(place or 1, "not text; save it as CSV, xlsx or plain text"))
        if not known and self._encoding != "utf-8":
            reading.note(f"encoding {self._encoding}")
        mostly_returns = len(re.findall("\r(?![\r\n])", start)) > start.count("\n")
        self._end = "\r" if mostly_returns and re.match("[^\r\n]*\r+(?![\r\n])", start) else "\n"
        first = start.split(self._end, HEAD_LINES)
        is_partial = len(first) > HEAD_LINES or len(source.start) >= BLOCK or not first[-1]
        first = first[:-1] if is_partial and len(first) > 1 else first
        self.head = [(number, line.rstrip("\r")) for number, line in enumerate(first, start=1)]

    def __iter__(self) -> Iterator[Line]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        number = length = 0
        unfinished: list[str] = []
        for block in itertools.chain(self._source.blocks(), [None]):
            try:
                *ended, rest = decoder.decode(block or b"", block is None).split(self._end)
            except UnicodeError as error:
                raise self._undecodable(number + 1, error) from None
            if block is None and (rest or length):
                ended, rest = [*ended, rest], ""
            for piece in ended:
                line, number = "".join([*unfinished, piece]), number + 1
                unfinished, length = [], 0
                # Files that were joined together have marks beyond the first line.
                yield number, line.rstrip("\r").removeprefix("\ufeff")
            unfinished.append(rest)
            if (length := length + len(rest)) > _LONGEST_LINE:
                raise self._reading.error(self._place or number + 1, TEXT_TOO_LONG)

    def _guess_encoding(self, usual: str) -> str:
        start = self._source.start
        if wide := encodings.unmarked_utf_16(start):
            return wide
        if usual != "utf-8" and not encodings.is_clearly_utf_8(start):
            return usual
        return encodings.guess_encoding(self._source.sample())

    def _undecodable(self, number: int, error: UnicodeError) -> Exception:
        if isinstance(error, UnicodeDecodeError):
            number += error.object[: error.start].decode(self._encoding, "ignore").count(self._end)
        return self._reading.error(
            f"{self._place}, line {number}" if self._place else number,
            f"not valid {self._encoding}; save the file as UTF-8, or pass "
            f"{self._reading.options.flag('encoding')}, such as cp949 (Korean), cp1252 (Western), "
            "gb18030 (Chinese), cp932 (Japanese) or cp1251 (Cyrillic)",
        )
