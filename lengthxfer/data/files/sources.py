"""From a file or a pipe, gzipped or not, to lines of text in a given or a detected encoding."""

import contextlib
import gzip
import io
import os
import re
import select
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from lengthxfer.errors import MAX_CHARACTERS, TEXT_TOO_LONG, UserError

Line = tuple[int, str]  # Its number, and its text without the line end.
BLOCK = 1 << 18
_LONGEST_LINE = 6 * MAX_CHARACTERS  # JSON may spell a character in six.
GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_PIPE_PATIENCE_SECONDS = 0.2
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, UnicodeError)


def detect_encoding(file: io.BufferedReader) -> str | None:
    """Returns chardet's encoding of a file, or of a pipe's start. None means not text."""
    source = file if file.seekable() else io.BytesIO(file.peek())
    sample = bytearray()
    while len(sample) < BLOCK and (line := source.readline(BLOCK)):
        if not line.isascii() or b"\0" in line:  # Megabytes of ASCII may come first.
            sample += line
    source.seek(0)
    if not sample:
        return "utf-8"
    import chardet  # Late, as it takes 0.15 seconds to load.

    return chardet.detect(sample, prefer_superset=True, compat_names=False)["encoding"]


def decoded_lines(
    file: io.BufferedReader, encoding: str | None, name: object, advice: str = ""
) -> Iterator[Line]:
    """The numbered lines of a file. A lone carriage return ends a line if it ends the first."""
    if not encoding:
        raise UserError(f"{name} is not text; save it as CSV, xlsx or plain text")
    newline = (
        None if re.match("[^\r\n]*\r+[^\r\n]", file.peek().decode(encoding, "ignore")) else "\n"
    )
    text, number = io.TextIOWrapper(file, encoding, newline=newline), 1
    try:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise UserError(f"{name}, line {number}: {TEXT_TOO_LONG}")
            # Files that were joined together have byte order marks beyond the first line.
            yield number, line.rstrip("\r\n").removeprefix("\ufeff")
            number += 1
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start)
        problem = f"not valid {encoding}; save the file as UTF-8{advice}"
        raise UserError(f"{name}, line {number}: {problem}") from None


class Pipe(io.RawIOBase):
    """Calls `before_waiting` when the writer pauses, so that the predictions so far can go out.

    `start` is what came before the first pause, to tell the encoding and the columns from.
    """

    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        self._descriptor, self._before_waiting = descriptor, before_waiting
        self.start, self.lines_before_pause, self._has_ended = b"", 0, False
        while not (self.lines_before_pause or self._has_ended) and len(self.start) < BLOCK:
            self.start += self._read(BLOCK)
            has_line = b"\n" in self.start.lstrip() and not self._has_ended
            if has_line and not self._is_ready(_PIPE_PATIENCE_SECONDS):
                self.lines_before_pause = self.start.count(b"\n", 0, len(self.start.rstrip())) + 1
        self._unread = io.BytesIO(self.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._unread.read(len(buffer))
        if not block and not self._has_ended:
            if not self._is_ready(_PIPE_PATIENCE_SECONDS / 10):
                self._before_waiting()
            block = self._read(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def _is_ready(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])

    def _read(self, size: int) -> bytes:
        block = os.read(self._descriptor, size)
        self._has_ended = not block
        return block


@contextlib.contextmanager
def unpacked(file: Any, name: object) -> Iterator[io.BufferedReader]:
    """The content of a binary file or a pipe. Only a pipe of plain text stays unseekable."""
    with contextlib.ExitStack() as stack, reporting_damage(name):
        file = io.BufferedReader(file, BLOCK)
        if not file.seekable() and file.peek().startswith((GZIP, ZIP, PARQUET)):
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        if file.peek().startswith(GZIP):
            file = io.BufferedReader(gzip.GzipFile(fileobj=file, mode="rb"), BLOCK)
        yield file


def text_lines(file: Any, name: object) -> Iterator[Line]:
    """The numbered lines of a seekable binary file, which may be gzipped, in any encoding."""
    with unpacked(file, name) as content:
        yield from decoded_lines(content, detect_encoding(content), name)


@contextlib.contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(f"{name} is damaged or incomplete: {error}") from error
