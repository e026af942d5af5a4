"""Streaming the wanted words out of a GloVe or fastText text file: plain, gzipped or zipped."""

import codecs
import contextlib
import gzip
import io
import itertools
import logging
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lengthxfer.errors import UserError

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_MOST_BAD_LINES = 10
_LINES_TO_SNIFF = 20
_log = logging.getLogger(__name__)


def read_vectors(
    path: Path, wanted: Collection[str], preferred_size: int, and_first: int = 0
) -> tuple[dict[str, np.ndarray], int]:
    """The vectors of the `wanted` words (in NFC) that the file has, and their size.

    The words of the file's first `and_first` lines are wanted too.
    `preferred_size` picks the file from an archive of several, such as glove.6B.zip.
    """
    try:
        with contextlib.ExitStack() as stack:
            return _parse(_open_text(path, preferred_size, stack), wanted, and_first, path)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeError) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}") from error


def _open_text(path: Path, preferred_size: int, stack: contextlib.ExitStack) -> io.TextIOWrapper:
    file: Any = stack.enter_context(path.open("rb"))
    if file.peek(4).startswith(b"\x1f\x8b"):
        file = stack.enter_context(gzip.open(file))  # noqa: SIM115
    elif file.peek(4).startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        file = stack.enter_context(archive.open(_choose_member(archive, preferred_size, path)))
    start = file.read(4096)
    file.seek(0)
    is_utf16 = start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if start.startswith(_FASTTEXT_MAGIC) or (re.search(rb"[\x00-\x08]", start) and not is_utf16):
        raise UserError(
            f"{path} is a binary file, such as a fastText or word2vec .bin; "
            "give the text version (.vec or .txt) instead"
        )
    # Only a line feed ends a line: GloVe has tokens such as U+0085.
    newline = "\r" if b"\r" in start and b"\n" not in start else "\n"
    if is_utf16:
        return io.TextIOWrapper(file, "utf-16", newline=newline)
    return io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape", newline=newline)


def _choose_member(archive: zipfile.ZipFile, size: int, path: Path) -> str:
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    texts = [
        name
        for name in names
        if name.endswith((".txt", ".vec")) and not re.match("(?i)readme|licen", Path(name).name)
    ] or names
    chosen = [name for name in texts if len(texts) == 1 or re.search(rf"(?<!\d){size}d", name)]
    if len(chosen) != 1:
        raise UserError(
            f"{path} holds {', '.join(texts)}; unpack the one you want, "
            "or set model.embedding_size to the size in its name"
        )
    return chosen[0]


def _parse(
    file: io.TextIOWrapper, wanted: Collection[str], and_first: int, path: Path
) -> tuple[dict[str, np.ndarray], int]:
    stripped = (line.replace("\t", " ").strip(" \r\n") for line in file)
    lines: Iterator[tuple[int, str]] = (each for each in enumerate(stripped, start=1) if each[1])
    first = list(itertools.islice(lines, _LINES_TO_SNIFF))
    header = re.fullmatch(r"(\d+) +(\d+)", first[0][1]) if first else None
    first = first[1:] if header else first
    size = _usual_size([line for _, line in first], path)
    if header and int(header[2]) != size:
        raise UserError(f"{path}: the header promises {header[2]} numbers a word, not {size}")

    vectors: dict[str, np.ndarray] = {}
    bad_lines, count = [], 0
    for number, line in itertools.chain(first, lines):
        count += 1
        word = unicodedata.normalize("NFC", line[: line.find(" ")])
        is_undecodable = not word.isascii() and re.search("[\udc80-\udcff]", word)
        is_wanted = (word in wanted or count <= and_first) and word not in vectors
        if not (is_undecodable or is_wanted):
            continue  # Most lines end here, with their numbers unread.
        fields = _fields(line)[1:]
        if len(fields) > size and not _is_number(fields[0]):
            continue  # A token with a space in it, such as ". . .".
        if not is_undecodable and (vector := _to_vector(fields, size)) is not None:
            vectors[word] = vector
        else:
            bad_lines.append(number)
        if len(bad_lines) > _MOST_BAD_LINES:
            raise UserError(
                f"{path}, line {bad_lines[0]} and at least {_MOST_BAD_LINES} more: "
                f"expected a word in UTF-8 and {size} finite numbers"
            )
    if bad_lines:
        _log.warning(
            "warning: %s: skipped lines %s, which are not a word in UTF-8 and %d finite numbers",
            *(path, bad_lines, size),
        )
    if header and count < int(header[1]):
        _log.warning("warning: %s has %d of the %s words in its header", path, count, header[1])
    return vectors, size


def _usual_size(lines: list[str], path: Path) -> int:
    """How many numbers most of the lines end with."""
    sizes = Counter(
        len(list(itertools.takewhile(_is_number, reversed(_fields(line)[1:])))) for line in lines
    )
    size = max(sizes, key=sizes.__getitem__, default=0)
    if size == 0:
        raise UserError(
            f"{path} is not a GloVe or fastText text file, "
            "whose lines hold a word and then numbers between spaces"
        )
    return size


def _fields(line: str) -> list[str]:
    """Splits at ASCII spaces alone: GloVe has tokens with no-break spaces."""
    return [field for field in line.split(" ") if field]


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _to_vector(fields: list[str], size: int) -> np.ndarray | None:
    try:
        vector = np.array(fields, np.float32)
    except ValueError:
        return None
    return vector if len(vector) == size and np.isfinite(vector).all() else None
