"""The class that a label's value stands for, and warnings about a file's set of classes."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from lengthxfer.errors import quoted
from lengthxfer.text.words import normalise, single_spaced

# Marks of a missing value, a spreadsheet's errors, and formulas that were never calculated.
MISSING = re.compile(r"NA|<NA>|\\N|(?i:n/a|nan|null)|#N/A|#[A-Z/0]+[!?]|=[A-Z.]+[\d(].*")
_PERHAPS_MISSING = {"None", "-", "?", "."}


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def label_name(value: Any) -> str:
    """The one spelling of a label, without stray quotes and separators. 1.0 and +1 are 1."""
    name = single_spaced(normalise(cell_text(value))).strip("\ufeff\u200b")
    name = re.sub(r"^__label__|(?<=.)[,;| ]+$", "", name)
    name = re.sub(r"""^["'\u201c\u2018]+([^"']+?)["'\u201d\u2019]+$""", r"\1", name)
    narrow = unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"-?\d(\.\d+)?E[-+]\d\d", narrow):
        return cell_text(float(narrow))
    whole_number = re.fullmatch(r"\+?(-?\d+)(?:\.0+|,00?)?", narrow)
    return whole_number[1] if whole_number else name


def label_names(value: Any) -> list[str]:
    """Every label in a value, which may be a list or a one-hot object, or one written in a cell."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = _written_list(value.strip())
    if isinstance(value, dict):
        is_one_hot = all(each in (0, 1) for each in value.values())
        value = [key for key in value if value[key]] if is_one_hot else list(value.values())
    if isinstance(value, list):
        return list(dict.fromkeys(name for each in value for name in label_names(each)))
    return [name] if (name := label_name(value)) else []


def is_written_list(cell: str) -> bool:
    return cell.lstrip().startswith(("[", "{")) and not isinstance(_written_list(cell.strip()), str)


def label_warnings(labels: Collection[str], *, multi_label: bool) -> Iterator[str]:
    """Names the classes that may be several labels, or no label."""
    if joined := [label for label in labels if _joins_others(label, labels)]:
        flag = "--label-separator" if multi_label else "--multi-label"
        yield f"multi-label data needs {flag}, so each of these is one class: {quoted(joined)}"
    if unsure := [label for label in labels if label in _PERHAPS_MISSING]:
        yield f"{quoted(unsure)} is taken as a class; if it means no label, empty those cells"


def _written_list(cell: str) -> Any:
    """A list as JSON, Python or NumPy prints it. Any other cell stays as it is."""
    with contextlib.suppress(ValueError):
        return json.loads(cell)
    if items := re.findall(r"""'([^']*)'|"([^"]*)\"""", cell):
        return [single or double for single, double in items]
    if re.fullmatch(r"\[[\d ]*\]|\[[^][]*,[^][]*\]", cell):
        return re.split(r",|(?<=\d) ", cell[1:-1])
    return cell


def _joins_others(label: str, labels: Collection[str]) -> bool:
    parts, words = re.split(r" ?[,;|#+/] ?", label), label.split()
    if len(parts) > 1:
        return any(part in labels for part in parts)
    return len(words) > 1 and all(word in labels for word in words)
