"""From bytes to lines of text, in a given encoding or in the one that chardet detects."""

import io
import re
from collections.abc import Iterator

from lengthxfer.errors import MOST_CHARACTERS, TEXT_TOO_LONG, UserError

Line = tuple[int, str]  # Its number, and its text without the line end.
BLOCK = 1 << 18
_LONGEST_LINE = 6 * MOST_CHARACTERS  # JSON may spell a character in six.


def detect_encoding(file: io.BufferedReader) -> str | None:
    """Chardet's answer for a file, or for a pipe's start. None means that it is not text."""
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
