"""The records of a folder: each file is one text, and its top subfolder is its label."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lengthxfer.data.files.binary_formats import read_parquet
from lengthxfer.data.files.reading import Reading, Record
from lengthxfer.data.files.sources import detect_encoding, folder_files, unpacked
from lengthxfer.errors import UserError

_NOT_ONE_TEXT = re.compile(
    r"\.(csv|tsv|jsonl?|xlsx?|ods|parquet|docx?|odt|rtf|pdf|png|jpe?g|gif|zip|tar|db|ini)(\.gz)?$",
    re.IGNORECASE,
)
_SPLITS = {"train", "training", "test", "dev", "val", "valid", "validation"}
_MAX_CLASS_FILES = 20  # More files than this are more likely texts than classes.


def read_folder(folder: Path, reading: Reading) -> Iterator[Record]:
    files = [path.relative_to(folder) for path in folder_files(folder)]
    if files and all(path.suffix == ".parquet" for path in files):  # As Spark writes a table.
        parts = [(folder / x, dict(re.findall("([^/]+)=([^/]*)/", x.as_posix()))) for x in files]
        yield from read_parquet(parts, reading)
        return
    reading.unit = "file"
    if reading.options.where:
        raise UserError(f"{reading.name} has no columns for {reading.options.flag('where')}")
    subfolders = Counter(path.parts[0].lower() for path in files if len(path.parts) > 1)
    by_line = reading.options.input_format == "lines"
    if reading.labelled:
        flag = reading.options.flag("input_format")
        by_line = by_line or (not subfolders and len(files) <= _MAX_CLASS_FILES)
        classes = set(subfolders) or {path.stem.lower() for path in files if by_line}
        if classes <= _SPLITS:
            raise UserError(
                f"{reading.name} needs a subfolder for each class, named after it; "
                f"for a file per class with one text to a line, pass {flag} lines"
            )
        if not by_line and max(subfolders.values()) == 1:
            reading.warnings.append(f"each file is one text; for one to a line, pass {flag} lines")
    reading.note("one text to a line" if by_line else "one text to a file")
    for path in files:
        place = path.as_posix()
        label = path.parts[0] if len(path.parts) > 1 else None
        if (lines := _lines(folder / path, reading)) is None:
            reading.skip(place, "not a text file")
        elif by_line:
            label = label if subfolders else Path(path.name.removesuffix(".gz")).stem
            for number, line in enumerate(lines, start=1):
                yield reading.record(f"{place}:{number}", line, label, id=f"{place}:{number}")
        else:
            yield reading.record(place, "\n".join(lines), label, id=place)


def _lines(path: Path, reading: Reading) -> list[str] | None:
    if not path.is_file() or _NOT_ONE_TEXT.search(path.name):
        return None
    with path.open("rb") as packed, unpacked(packed, path) as file:
        encoding = reading.options.encoding or detect_encoding(file)
        return [line for _, line in reading.lines(file, encoding, path)] if encoding else None
