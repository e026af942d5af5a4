"""The pretraining corpus: 50 Project Gutenberg books, or a user's folder of text files."""

import itertools
import logging
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lengthxfer.data.builder import Builder, Example
from lengthxfer.data.files.sources import reporting_damage, text_lines
from lengthxfer.data.raw_files import RawFile
from lengthxfer.errors import UserError
from lengthxfer.storage import file_sha256, fingerprint
from lengthxfer.text.words import normalise

MIRROR = "https://gutenberg.pglaf.org/cache/epub"  # The main site restricts robots.
BOOK_IDS = (
    11, 23, 33, 36, 45, 55, 62, 76, 84, 98, 103, 107, 113, 120, 140, 144, 145, 155, 174, 203,
    205, 209, 215, 219, 236, 345, 408, 514, 521, 541, 768, 805, 863, 944, 1232, 1257, 1300, 1342,
    1399, 1404, 1497, 1661, 2413, 2554, 2641, 2701, 2814, 3300, 5827, 34901,
)  # fmt: skip
_SUFFIXES = (".txt", ".md", ".txt.gz")
_PASSAGE_CHARACTERS = 4000
_LONGEST_HEADER = 600  # Lines.
_START = re.compile(r"\*\*\* ?START OF TH(E|IS) PROJECT GUTENBERG")
_END = re.compile(r"(?i)\s*(\*\*\* ?)?end of (the |this )?project gutenberg")
_CREDIT = re.compile(r"(?i)\s*(produced by|transcribed from|.{0,30}e-?(text|book) (was )?pr)")
_log = logging.getLogger(__name__)


class Corpus(Builder):
    """Passages of running text. Every tenth file, by name, is in the split `held_out`."""

    def __init__(self, name: str) -> None:
        """`name` is "books" or a folder."""
        self._archive = RawFile("books/books50.tar.gz").own_copy() if name == "books" else None
        if self._archive:
            self._files = {self._archive.name: self._archive}
        elif name == "books":
            files = [RawFile(f"books/pg{i}.txt", f"{MIRROR}/{i}/pg{i}.txt") for i in BOOK_IDS]
            self._files = {Path(file.path).name: file.locate() for file in files}
        else:
            self._files = _text_files(Path(name).expanduser())
        checksums = {key: file_sha256(path) for key, path in self._files.items()}
        if name != "books":  # A folder may hold very many.
            checksums = {"corpus": fingerprint(checksums)}
        super().__init__(checksums, ["train", "held_out"])

    def passages(self, split: str) -> Iterator[str]:
        for record in self.read(split):
            yield record["text"]

    def _features(self) -> dict[str, Any]:
        return {}

    def _records(self, split: str) -> Iterator[Example]:
        is_empty = True
        for name, file in self._open_files(split):
            lines = (f"{line}\n" for _, line in text_lines(file, name))
            for passage in _passages(strip_boilerplate(lines)):
                is_empty = False
                yield {"text": passage}
        if is_empty:
            raise UserError(f"the corpus has no {split} text; every tenth file is held out")

    def _open_files(self, split: str) -> Iterator[tuple[object, Any]]:
        def in_split(names: Iterable[str]) -> list[str]:
            is_held_out = split == "held_out"
            return [name for i, name in enumerate(sorted(names)) if (i % 10 == 1) == is_held_out]

        if not self._archive:
            for name in in_split(self._files):
                with self._files[name].open("rb") as file:
                    yield self._files[name], file
            return
        with reporting_damage(self._archive), tarfile.open(self._archive) as archive:
            for name in in_split(member.name for member in archive if member.isfile()):
                yield name, archive.extractfile(name)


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


def _passages(lines: Iterable[str]) -> Iterator[str]:
    words: list[str] = []
    characters = 0
    for line in lines:
        for word in re.finditer(r"\S+", line):
            words.append(word[0])
            characters += len(word[0])
            if characters > _PASSAGE_CHARACTERS:
                yield normalise(" ".join(words))
                words, characters = [], 0
    if words:
        yield normalise(" ".join(words))


def _text_files(folder: Path) -> dict[str, Path]:
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    visible = {
        name: path for name, path in paths.items() if path.is_file() and "/." not in f"/{name}"
    }
    files = {name: path for name, path in visible.items() if name.lower().endswith(_SUFFIXES)}
    if len(files) < 2:
        raise UserError(
            f"a corpus needs two or more {', '.join(_SUFFIXES)} files, so that one can be "
            f"held out; {folder} has {len(files)}"
        )
    _log.info(
        "Corpus: %d text files; %d other files left out", len(files), len(visible) - len(files)
    )
    return files
