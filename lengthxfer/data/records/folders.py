"""The records of a folder: each file is one text, and its top subfolder is its label."""

import re
from collections.abc import Iterator
from pathlib import Path

from lengthxfer.data.records.reading import Reading, Record
from lengthxfer.data.records.sources import FileSource, Lines
from lengthxfer.errors import UserError
from lengthxfer.limits import MOST_CHARACTERS, TEXT_TOO_LONG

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
    for path in _files(folder, above=set()):
        relative = path.relative_to(folder)
        place = relative.as_posix()
        if _NOT_ONE_TEXT.search(place) or not path.is_file():
            reading.skip(place, "not a text file")
            continue
        lines, length = [], 0
        for _, line in Lines(FileSource(path, str(path)), reading, place):
            lines.append(line)
            if (length := length + len(line) + 1) > MOST_CHARACTERS + 1:
                raise reading.error(place, TEXT_TOO_LONG)
        label = relative.parts[0] if len(relative.parts) > 1 else None
        yield reading.record(place, "\n".join(lines), label, id=place)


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
