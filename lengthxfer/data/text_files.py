"""Decoding a text file line by line, with errors that name the place."""

import codecs
import contextlib
import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterator
from typing import Any

from lengthxfer.errors import UserError


def decoded_lines(file: Any, name: object) -> Iterator[str]:
    """The lines of a seekable binary file, each ending in a line feed but perhaps the last.

    The file may be gzipped, and in UTF-8 or, with a byte order mark, UTF-16.
    """
    with reporting_damage(name):
        if _start(file) == b"\x1f\x8b":
            file = gzip.GzipFile(fileobj=file)
        if _start(file) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            text = io.TextIOWrapper(file, "utf-16")
        else:
            text = io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")
        for number, line in enumerate(text, start=1):
            if re.search("[\0\udc80-\udcff]", line):
                raise UserError(f"{name}, line {number}: not UTF-8 text; save the file as UTF-8")
            yield line


@contextlib.contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, UnicodeError) as error:
        raise UserError(f"{name} is damaged or incomplete: {error}") from error


def _start(file: Any) -> bytes:
    start: bytes = file.read(2)
    file.seek(0)
    return start
