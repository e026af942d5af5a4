"""The default pretraining corpus: 50 Project Gutenberg books."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from lengthxfer.data.raw_files import RawFile

MIRROR = "https://gutenberg.pglaf.org/cache/epub"  # The main site restricts robots.
BOOK_IDS = (
    11, 23, 33, 36, 45, 55, 62, 76, 84, 98, 103, 107, 113, 120, 140, 144, 145, 155, 174, 203,
    205, 209, 215, 219, 236, 345, 408, 514, 521, 541, 768, 805, 863, 944, 1232, 1257, 1300, 1342,
    1399, 1404, 1497, 1661, 2413, 2554, 2641, 2701, 2814, 3300, 5827, 34901,
)  # fmt: skip
_LONGEST_HEADER = 600  # Lines.
_START = re.compile(r"\*\*\* ?START OF TH(E|IS) PROJECT GUTENBERG")
_END = re.compile(r"(?i)\s*(\*\*\* ?)?end of (the |this )?project gutenberg")
_CREDIT = re.compile(r"(?i)\s*(produced by|transcribed from|.{0,30}e-?(text|book) (was )?pr)")


def archive() -> Path | None:
    """Returns the user's archive of all the books, if there is one."""
    return RawFile("books/books50.tar.gz").own_copy()


def files() -> dict[str, Path]:
    """Returns each book's file by name, after downloading those that are missing."""
    books = [RawFile(f"books/pg{i}.txt", f"{MIRROR}/{i}/pg{i}.txt") for i in BOOK_IDS]
    return {Path(book.path).name: book.locate() for book in books}


def strip_boilerplate(lines: Iterator[str]) -> Iterator[str]:
    """The book between Project Gutenberg's header and footer. Other files pass unchanged."""
    head = list(itertools.islice(lines, _LONGEST_HEADER))
    start = next((i for i, line in enumerate(head) if _START.match(line)), None)
    if start is None:
        return itertools.chain(head, lines)
    body = itertools.chain(head[start + 1 :], lines)
    book = itertools.dropwhile(str.isspace, itertools.takewhile(lambda x: not _END.match(x), body))
    first_paragraph = list(itertools.takewhile(str.strip, book))
    if first_paragraph and _CREDIT.match(first_paragraph[0]):
        return book
    return itertools.chain(first_paragraph, book)
