"""A pretraining corpus, streamed as passages: books, files, a TFDS set, or a task's texts."""

import itertools
import logging
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lengthxfer.data.files import RecordFile
from lengthxfer.data.files.sources import folder_files, reporting_damage, text_lines
from lengthxfer.data.raw_files import RawFile
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.data.task_splits import check_set
from lengthxfer.errors import UserError
from lengthxfer.keys import TASK_CORPUS
from lengthxfer.storage import file_sha256, fingerprint
from lengthxfer.text.words import normalise

SPLITS = ("train", "held_out")
_TFDS = "tfds:"
_TEXT_SUFFIXES = (".txt", ".md", ".txt.gz")
_RECORD_SUFFIXES = (".jsonl", ".jsonl.gz", ".json.gz", ".parquet")
_HELD_OUT_AMONG = 10_000  # The first records of each file.
_PASSAGE_CHARACTERS = 4000
_SAMPLE_CHARACTERS = 50_000_000  # More than the books have.
_log = logging.getLogger(__name__)

# The default corpus: 50 Project Gutenberg books.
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


def check_name(name: str, variant: str = "") -> None:
    """Refuses a `data.name` that is no corpus, without reading anything."""
    if name.startswith(TASK_CORPUS):
        check_set(name.removeprefix(TASK_CORPUS), variant)
        return
    path = Path(name).expanduser()
    is_file = path.is_file() and name.lower().endswith(_RECORD_SUFFIXES)
    if not (name == "books" or name.startswith(_TFDS) or is_file or (name and path.is_dir())):
        raise UserError(
            "data.name must be books, a folder of text files, a .jsonl, .jsonl.gz or .parquet "
            f"file or a folder of them, {_TFDS}NAME or {TASK_CORPUS}NAME, not {name!r}"
        )


class Corpus:
    """Passages of running text, in the splits `train` and `held_out`.

    Every tenth text file is held out, or every tenth record near the start of each file.
    """

    def __init__(self, name: str, read: str = "", texts: Sequence[str] = ()) -> None:
        """Finds the files, and reads them only for their checksums.

        `read` has the flags for files of records. `texts` replace the files.
        """
        self._options = ReadOptions.parse(read)
        self._archive = RawFile("books/books50.tar.gz").own_copy() if name == "books" else None
        self._read_records: Callable[[Path], Iterator[str]] | None = None
        if texts:
            self._files, self._read_records = {name: Path(name)}, lambda _: iter(texts)
        elif name == "books":
            self._files = {self._archive.name: self._archive} if self._archive else _book_files()
        elif name.startswith(_TFDS):
            from lengthxfer.data.builder import PreparedShards  # TFDS is slow to import.

            shards = PreparedShards(name.removeprefix(_TFDS), self._options.text_column or "text")
            self._files, self._read_records = shards.files, shards.texts
        else:
            self._files = _own_files(Path(name).expanduser())
            if min(self._files).lower().endswith(_RECORD_SUFFIXES):
                self._read_records = self._texts
        if name.startswith(_TFDS) and self._options.where:
            raise UserError(f"data.read: --where can't filter {name}")
        if read and not self._read_records:
            _log.warning("warning: text files do not use data.read")
        content: Any = texts or {key: file_sha256(path) for key, path in self._files.items()}
        # A folder may hold very many.
        self.checksums = content if name == "books" else {"corpus": fingerprint(content)}
        # All that decides the passages, for caches.
        self.key = [self.checksums, read] if self._read_records else self.checksums

    def passages(self, split: str, *, with_ends: bool = False) -> Iterator[str]:
        """Yields a split's text in order, some 4,000 characters at most at a time.

        `with_ends` adds an empty passage after each file or record.
        """
        documents = self._records(split) if self._read_records else self._text_files(split)
        ended = (itertools.chain(_passages(each), [""] * with_ends) for each in documents)
        passages = itertools.chain.from_iterable(ended)
        if (first := next(filter(None, passages), None)) is None:
            unit = "record" if self._read_records else "file"
            raise UserError(f"the corpus has no {split} text; every tenth {unit} is held out")
        yield first
        yield from passages

    def sample(self) -> Iterator[str]:
        """Yields evenly spaced training passages, few enough to train a vocabulary in memory."""
        kept: list[str] = []
        stride, characters = 1, 0
        for index, passage in enumerate(self.passages("train")):
            if index % stride == 0:
                kept.append(passage)
                characters += len(passage)
            if characters > _SAMPLE_CHARACTERS:
                kept, stride = kept[::2], 2 * stride
                characters = sum(map(len, kept))
        yield from kept

    def _records(self, split: str) -> Iterator[list[str]]:
        assert self._read_records
        is_held_out = split == "held_out"
        for number, name in enumerate(sorted(self._files)):
            texts = self._read_records(self._files[name])
            for i, text in enumerate(itertools.islice(texts, _HELD_OUT_AMONG)):
                if _is_tenth(number + i) == is_held_out:
                    yield [text]
            if not is_held_out:
                yield from ([text] for text in texts)

    def _texts(self, path: Path) -> Iterator[str]:
        file = RecordFile(str(path), self._options, labelled=False)
        yield from (record.text for record in file.with_text())
        _log.info("%s", "\n".join(file.reading.summary()))

    def _text_files(self, split: str) -> Iterator[Iterator[str]]:
        def in_split(names: Iterable[str]) -> list[str]:
            return [x for i, x in enumerate(sorted(names)) if _is_tenth(i) == (split == "held_out")]

        def lines(file: Any, name: object) -> Iterator[str]:
            return _strip_boilerplate(f"{line}\n" for _, line in text_lines(file, name))

        if not self._archive:
            for name in in_split(self._files):
                with self._files[name].open("rb") as file:
                    yield lines(file, self._files[name])
            return
        with reporting_damage(self._archive), tarfile.open(self._archive) as archive:
            for name in in_split(member.name for member in archive if member.isfile()):
                yield lines(archive.extractfile(name), name)


def _is_tenth(index: int) -> bool:
    return index % 10 == 1  # From the second on, so that two are enough.


def _passages(lines: Iterable[str]) -> Iterator[str]:
    words: list[str] = []
    characters = 0
    for word in itertools.chain.from_iterable(map(str.split, lines)):
        words.append(word)
        characters += len(word)
        if characters > _PASSAGE_CHARACTERS:
            yield normalise(" ".join(words))
            words, characters = [], 0
    if words:
        yield normalise(" ".join(words))


def _own_files(folder: Path) -> dict[str, Path]:
    """Returns one file, or by name a folder's text files or else its files of records."""
    if folder.is_file():
        return {folder.name: folder}
    if not folder.is_dir():
        raise UserError(f"there is no corpus {folder}")
    paths = {path.relative_to(folder).as_posix(): path for path in folder_files(folder)}
    visible = [name for name, path in paths.items() if path.is_file()]
    texts, records = (
        [name for name in visible if name.lower().endswith(suffixes)]
        for suffixes in (_TEXT_SUFFIXES, _RECORD_SUFFIXES)
    )
    prose = [name for name in texts if not re.match("(?i)readme|licen[cs]e", paths[name].name)]
    if records and len(prose) < 2:
        names, kind = records, "files of records"
    elif len(texts) >= 2:
        names, kind = texts, "text files"
        for name in sorted(set(texts).difference(prose)):
            _log.warning("warning: %s counts as text of the corpus; move it if it is not", name)
    else:
        raise UserError(
            f"a corpus needs a {', '.join(_RECORD_SUFFIXES)} file, or two or more "
            f"{', '.join(_TEXT_SUFFIXES)} files so that one can be held out; "
            f"{folder} has {len(texts)}"
        )
    _log.info("Corpus: %d %s; %d other files left out", len(names), kind, len(visible) - len(names))
    return {name: paths[name] for name in names}


def _book_files() -> dict[str, Path]:
    """Returns each book's file by name, after downloading those that are missing."""
    books = [RawFile(f"books/pg{i}.txt", f"{MIRROR}/{i}/pg{i}.txt") for i in BOOK_IDS]
    return {Path(book.path).name: book.locate() for book in books}


def _strip_boilerplate(lines: Iterator[str]) -> Iterator[str]:
    """Returns the book between Gutenberg's header and footer. Other files pass unchanged."""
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
