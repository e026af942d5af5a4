"""The class that a label's value stands for, and warnings about a file's set of classes."""

import ast
import contextlib
import functools
import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from lengthxfer.errors import quoted
from lengthxfer.text.words import compile_pattern, normalise, single_spaced

# Marks of a missing value, a spreadsheet's errors, and formulas that were never calculated.
MISSING = re.compile(r"NA|<NA>|\\N|(?i:n/a|nan|null)|#N/A|#[A-Z/0]+[!?]|=[A-Z.]+[\d(].*")
_PERHAPS_MISSING = {"None", "-", "?", "."}
_YES, _NO = {"1", "true", "yes", "y", "x", "\u2713", "\u2714"}, {"0", "false", "no", "n"}
_NUMPY_ITEM = r"""'[^']*'|"[^"]*"|[\d.]++|True|False"""
_TYPOGRAPHY = {
    "": compile_pattern(r"[\p{Cf}\ufe0f]"),
    "-": compile_pattern(r" ?[\p{Pd}\u2212] ?"),
    "'": compile_pattern(r"[\u2018-\u201b\u02bc\u00b4`]"),
    '"': compile_pattern(r"[\u201c-\u201f\u00ab\u00bb]"),
    "...": compile_pattern(r"\u2026"),
    ".5": compile_pattern(r"(?<=^-?\d+)[.,]50$"),  # 1.10 may be a section, and not 1.1.
    ".": compile_pattern(r"(?<=^-?\d+),(?=\d\d?$)"),
}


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


@functools.lru_cache(maxsize=4096)
def label_key(name: str) -> str:
    """A label's name without its typography: dashes, quotes, invisible marks, a decimal comma."""
    for plain, pattern in _TYPOGRAPHY.items():
        name = pattern.sub(plain, name)
    return name


def yes_or_no(value: Any) -> bool | None:
    """What a flag such as 1, false or x says. None for any other value."""
    name = label_key(label_name(cell_text(value)[:20])).casefold()
    return name in _YES if name in _YES or name in _NO else None


def is_one_hot(value: dict[Any, Any]) -> bool:
    """Whether an object says yes or no of each of its keys, or null where that is not known."""
    if len(value) == 1:  # {"value": "yes"} holds a label.
        return all(x in (0, 1) for x in value.values())
    return all(x is None or yes_or_no(x) is not None for x in value.values())


def label_names(value: Any) -> list[str]:
    """Every label in a value, which may be a list or a one-hot object, or one written in a cell."""
    if isinstance(value := parsed(value), dict):
        value = (
            [x for x in value if yes_or_no(value[x])] if is_one_hot(value) else [*value.values()]
        )
    if isinstance(value, list | tuple):
        return list(dict.fromkeys(name for each in value for name in label_names(each)))
    return [name] if (name := label_name(value)) else []


def parsed(cell: Any) -> Any:
    """The list or object that all of a cell spells in JSON, Python or NumPy; else the cell."""
    if not isinstance(cell, str) or not re.fullmatch(r"(?s)\s*(set)?[\[{(].{,99999}[])}]\s*", cell):
        return cell
    written = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell.strip())
    with contextlib.suppress(RecursionError, ValueError):
        return json.loads(written)
    if re.fullmatch(rf"\[(?:\s*+(?:{_NUMPY_ITEM}))*+\s*\]", written):
        written = f"[{','.join(re.findall(_NUMPY_ITEM, written))}]"
    errors = MemoryError, RecursionError, SyntaxError, TypeError, ValueError
    with contextlib.suppress(*errors), warnings.catch_warnings(action="ignore"):
        if isinstance(value := ast.literal_eval(written), list | tuple | dict | set):
            return sorted(value, key=str) if isinstance(value, set) else value
    is_bare = "," in written and re.fullmatch(r"\[[^][]*\]|\{[^{}]*\}", written)
    return written[1:-1].split(",") if is_bare else cell


def why_no_label_set(value: Any) -> str:
    """Says what a value holds, if that is neither names nor a one-hot object."""
    if isinstance(value, dict) and not is_one_hot(value):
        if len(value) > 1:
            return "values that are neither yes nor no"
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return ""
    plain = [x for x in value if isinstance(x, str | int | float) and cell_text(x).strip()]
    names, numbers = [label_name(x) for x in plain], [x for x in plain if not isinstance(x, str)]
    absent = sum(x in ("-1", "O") or yes_or_no(x) is False for x in names)
    repeats_flags = len(set(names)) < len(names) and None not in map(yes_or_no, names)
    is_spaced = any(re.fullmatch("[01]( [01])+", x) for x in names)
    if absent > 1 or repeats_flags or is_spaced or any(isinstance(x, bool) for x in plain):
        return "a row of 0 and 1, or of other flags"
    keyed = [x for x in names if re.search(r"(?i)[:=>] ?([01](\.\d+)?|true|false|none|nan)$", x)]
    if 0 < len(numbers) < len(plain) or any(x % 1 for x in numbers) or 1 < len(keyed) == len(names):
        return "spans or scores"
    return next(filter(None, map(why_no_label_set, value)), "")


def label_warnings(labels: Collection[str], *, multi_label: bool, ordinal: bool) -> Iterator[str]:
    """Names the classes that may be several labels, or no label."""
    if not ordinal and (joined := [label for label in labels if _joins_others(label, labels)]):
        flag = "--label-separator" if multi_label else "--multi-label"
        yield f"multi-label data needs {flag}, so each of these is one class: {quoted(joined)}"
    if unsure := [label for label in labels if label in _PERHAPS_MISSING]:
        yield f"{quoted(unsure)} is taken as a class; if it means no label, empty those cells"


def _joins_others(label: str, labels: Collection[str]) -> bool:
    parts, words = re.split(r" ?[,;|#+/] ?", label), label.split()
    if re.fullmatch(r"-?\d+,\d\d?", label):  # Halves and quarters are ratings.
        return parts[1] not in ("5", "50", "25", "75") and all(x in labels for x in parts)
    if len(parts) > 1:
        return any(part in labels for part in parts)
    return len(words) > 1 and all(word in labels for word in words)
