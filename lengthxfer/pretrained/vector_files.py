"""Streaming the wanted words out of a GloVe or fastText text file: plain, gzipped or zipped."""

import codecs
import contextlib
import gzip
import io
import itertools
import logging
import re
import statistics
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lengthxfer.errors import UserError

_MAX_BAD_LINES = 10
_LONGEST_WORD = 2000  # Normalising can take quadratic time.
_log = logging.getLogger(__name__)


def read_vectors(
    path: Path, wanted: Collection[str], preferred_size: int, and_first: int = 0
) -> tuple[dict[str, np.ndarray], int]:
    """Reads the vectors of the `wanted` words (in NFC) that the file has, and their size.

    The words of the file's first `and_first` lines are wanted too.
    `preferred_size` picks the file from an archive of several, such as glove.6B.zip.
    """
    try:
        with _open_text(path, preferred_size) as file:
            return _parse(file, wanted, and_first, path)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeError) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}") from error


@contextlib.contextmanager
def _open_text(path: Path, size: int) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as stored:
        file: Any = stored
        if stored.peek().startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=stored)
        elif stored.peek().startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(stored)
            file = archive.open(_choose_member(archive.namelist(), size, path))
        start = file.read(4096)
        file.seek(0)
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else "utf-8-sig"
        # A carriage return may be part of a word, unless the file ends its lines with one.
        newline = "\r" if b"\r" in start and b"\n" not in start else "\n"
        yield io.TextIOWrapper(file, encoding, errors="surrogateescape", newline=newline)


def _choose_member(names: list[str], size: int, path: Path) -> str:
    """Picks an archive's only vector file, or the one with `size` in its name, as in "300d"."""
    names = [name for name in names if not re.search("(?i)(^|/)(__MACOSX/|readme|licen)", name)]
    names = [name for name in names if name.endswith((".txt", ".vec"))] or names
    chosen = [name for name in names if len(names) == 1 or re.search(rf"(?<!\d){size}d", name)]
    if len(chosen) != 1:
        raise UserError(
            f"{path} holds {', '.join(names)}; unpack the one you want, "
            "or set model.embedding_size to the size in its name"
        )
    return chosen[0]


def _parse(
    file: Iterable[str], wanted: Collection[str], and_first: int, path: Path
) -> tuple[dict[str, np.ndarray], int]:
    stripped = (line.replace("\t", " ").strip(" \r\n") for line in file)
    lines = ((number, line) for number, line in enumerate(stripped, start=1) if line)
    first = list(itertools.islice(lines, 20))
    header = re.fullmatch(r"(\d+) +(\d+)", first[0][1]) if first else None
    first = first[1:] if header else first
    sizes = [len(vector) for _, line in first if (vector := _vector(line)) is not None]
    if not sizes:
        raise UserError(
            f"{path} is not a GloVe or fastText text file, whose lines hold a word and then "
            "numbers between spaces; in place of a binary file (.bin), give its .vec or .txt"
        )
    size = statistics.mode(sizes)
    if header and int(header[2]) != size:
        raise UserError(f"{path}: the header promises {header[2]} numbers a word, not {size}")

    vectors: dict[str, np.ndarray] = {}
    bad_lines, undecodable, count = [], 0, 0
    for count, (number, line) in enumerate(itertools.chain(first, lines), start=1):
        word = unicodedata.normalize("NFC", line.partition(" ")[0][:_LONGEST_WORD])
        if not word.isascii() and re.search("[\udc80-\udcff]", word):
            undecodable += 1  # word2vec cuts long words, even in the middle of a character.
        elif (word in wanted or count <= and_first) and word not in vectors:
            if (vector := _vector(line)) is not None and len(vector) == size:
                vectors[word] = vector
            elif vector is not None or len(_fields(line)) <= size + 1:
                bad_lines.append(number)  # Else the word has a space in it, as ". . ." has.

    expected = f"a word and {size} finite numbers"
    if len(bad_lines) > _MAX_BAD_LINES:
        more = len(bad_lines) - 1
        raise UserError(f"{path}, line {bad_lines[0]} and {more:,} more: expected {expected}")
    if bad_lines:
        _log.warning("warning: %s: skipped lines %s, which are not %s", path, bad_lines, expected)
    if undecodable:
        _log.warning("warning: %s: skipped %d words that are not UTF-8", path, undecodable)
    if header and count < int(header[1]):
        _log.warning("warning: %s has %d of the %s words in its header", path, count, header[1])
    return vectors, size


def _fields(line: str) -> list[str]:
    """Splits at ASCII spaces alone: GloVe has tokens with no-break spaces."""
    return [field for field in line.split(" ") if field]


def _vector(line: str) -> np.ndarray | None:
    """Parses all that follows a line's first word, or returns None unless it is finite numbers."""
    try:
        vector = np.array(_fields(line)[1:], np.float32)
    except ValueError:
        return None
    return vector if len(vector) and np.isfinite(vector).all() else None
