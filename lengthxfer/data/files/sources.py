"""From a folder to its files, and from a file or a pipe to lines of text."""

import contextlib
import gzip
import io
import os
import re
import select
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lengthxfer.errors import MAX_CHARACTERS, TEXT_TOO_LONG, UserError

Line = tuple[int, str]  # Its number, and its text without the line end.
_BLOCK = 1 << 18
LONGEST_LINE = 6 * MAX_CHARACTERS  # JSON may spell a character in six.
_PIPE_PATIENCE_SECONDS = 0.2
_HIDDEN = (".", "__MACOSX", "_SUCCESS")
_DAMAGE = EOFError, UnicodeError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error


def folder_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yields the visible files at any depth, in a file manager's order: 2.txt before 10.txt.

    `Path.rglob` would pass over linked and unreadable subfolders in silence.
    """
    shown = [path for path in folder.iterdir() if not path.name.startswith(_HIDDEN)]
    for path in sorted(shown, key=lambda x: (re.sub(r"\d+", lambda n: n[0].zfill(20), x.name), x)):
        if not path.is_dir():
            yield path
        elif path.resolve() not in (inside := above | {folder.resolve()}):  # Not in circles.
            yield from folder_files(path, inside)


@contextlib.contextmanager
def unpacked(file: Any, name: object) -> Iterator[io.BufferedReader]:
    """Opens the content of a binary file, which is gzipped if its name ends in .gz."""
    content = gzip.GzipFile(fileobj=file) if str(name).lower().endswith(".gz") else file
    with reporting_damage(name), io.BufferedReader(content, _BLOCK) as buffered:
        yield buffered


def text_lines(file: Any, name: object) -> Iterator[Line]:
    """Yields the numbered lines of a binary file, which may be gzipped, in any encoding."""
    with unpacked(file, name) as content:
        yield from decoded_lines(content, detect_encoding(content), name)


def detect_encoding(file: io.BufferedReader) -> str | None:
    """Returns chardet's encoding of a file, or of a pipe's start. None means not text."""
    start = file.peek()  # It may end within a character, so whole lines are better.
    if start.startswith(b"\x1f\x8b"):  # Gzip. Under some timestamps, chardet takes it for UTF-16.
        return None
    source = file if file.seekable() else io.BytesIO(start.rpartition(b"\n")[0] or start)
    sample = bytearray()
    while len(sample) < _BLOCK and (line := source.readline(_BLOCK)):
        # After megabytes of ASCII, chardet would take Korean for cp1252.
        if not line.isascii() or b"\0" in line:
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
        advice = "save it as CSV, xlsx or plain text, or as NAME.gz if it is gzipped"
        raise UserError(f"{name} is not text; {advice}")
    # Otherwise it is within a text, and universal newlines would cut that record in two.
    ends_lines = re.match("[^\r\n]*\r+[^\r\n]", file.peek().decode(encoding, "ignore"))
    text, number = io.TextIOWrapper(file, encoding, newline=None if ends_lines else "\n"), 1
    try:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise UserError(f"{name}, line {number}: {TEXT_TOO_LONG}")
            # Files that were joined together have byte order marks beyond the first line.
            yield number, line.rstrip("\r\n").removeprefix("\ufeff")
            number += 1
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start)
        problem = f"not valid {encoding}; save the file as UTF-8{advice}"
        raise UserError(f"{name}, line {number}: {problem}") from None


def joined(lines: Iterator[Line], limit: int) -> str:
    """Returns lines as one text, and stops reading them once it is longer than `limit`."""
    text = io.StringIO(newline="")
    for _, line in lines:
        text.write(f"{line}\n")
        if text.tell() > limit + 1:
            break
    return text.getvalue()[:-1]


class Pipe(io.RawIOBase):
    """Calls `before_waiting` when the writer pauses, so that the predictions so far can go out."""

    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        self._descriptor, self._before_waiting = descriptor, before_waiting
        self._line_ends = self._last_filled_line = 0

    def pauses_after(self, line: int) -> bool:
        """Whether nothing follows a line yet, so that reading ahead would have to wait."""
        return 0 < self._last_filled_line <= line and not self._is_ready(_PIPE_PATIENCE_SECONDS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._is_ready(_PIPE_PATIENCE_SECONDS / 10):
            self._before_waiting()
        block = os.read(self._descriptor, len(buffer))
        if block.strip():
            self._last_filled_line = self._line_ends + block.rstrip().count(b"\n") + 1
        self._line_ends += block.count(b"\n")
        buffer[: len(block)] = block
        return len(block)

    def _is_ready(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])


@contextlib.contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(f"{name} is damaged or incomplete: {error}") from error
