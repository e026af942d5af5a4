"""The records of a folder: each file is one text, and its top subfolder is its label."""

import re
from collections.abc import Iterator
from pathlib import Path

from lengthxfer.data.files import encodings
from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.files.sources import BLOCK, FileSource, Lines, NotText
from lengthxfer.errors import MOST_CHARACTERS, TEXT_TOO_LONG, UserError

_NOT_ONE_TEXT = re.compile(
    r"\.(csv|tsv|jsonl?|xlsx?|ods|parquet|docx?|odt|rtf|pdf|png|jpe?g|gif|zip|tar|db|ini)(\.gz)?$",
    re.IGNORECASE,
)
_SPLITS = {"train", "training", "test", "dev", "val", "valid", "validation"}


def read_folder(folder: Path, reading: Reading) -> Iterator[Record]:
    reading.unit = "file"
    subfolders = {path.name.lower() for path in _entries(folder) if path.is_dir()}
    if reading.labelled and (not subfolders or subfolders <= _SPLITS):
        raise UserError(f"{reading.name} needs a subfolder for each class, named after it")
    usual = "utf-8" if reading.options.encoding else encodings.guess_encoding(_starts(folder))
    for path in _files(folder, above=set()):
        relative = path.relative_to(folder)
        place = relative.as_posix()
        try:
            if not _may_be_text(path):
                raise NotText
            numbered = Lines(FileSource(path, str(path)), reading, place, usual)
        except NotText:
            reading.skip(place, "not a text file")
            continue
        lines, length = [], 0
        for _, line in numbered:
            lines.append(line)
            if (length := length + len(line) + 1) > MOST_CHARACTERS + 1:
                raise reading.error(place, TEXT_TOO_LONG)
        label = relative.parts[0] if len(relative.parts) > 1 else None
        yield reading.record(place, "\n".join(lines), label, id=place)


def _starts(folder: Path) -> Iterator[bytes]:
    """One short file says too little about its encoding, so the files are judged together."""
    for path in filter(_may_be_text, _files(folder, above=set())):
        start = FileSource(path, str(path)).start
        is_known = encodings.marked_encoding(start) or encodings.is_clearly_utf_8(start)
        if not is_known and b"\0" not in start:
            yield start + b"\n" if len(start) < BLOCK else start[: start.rfind(b" ") + 1]


def _may_be_text(path: Path) -> bool:
    return path.is_file() and not _NOT_ONE_TEXT.search(path.name)


def _files(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Follows links, but not in circles."""
    for path in _entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in (inside := above | {folder.resolve()}):
            yield from _files(path, inside)


def _entries(folder: Path) -> list[Path]:
    """In the order of a file manager, 2.txt before 10.txt, and without hidden ones."""
    shown = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    return sorted(shown, key=lambda x: (re.sub(r"\d+", lambda n: n[0].zfill(20), x.name), x.name))
