"""The flags that say how to read a user's file. `--help` loads this, so it imports little."""

import argparse
import codecs
import dataclasses
import re
import shlex

from lengthxfer.console import Parser
from lengthxfer.errors import UserError

FILE_HELP = (
    "a table (CSV, TSV, xlsx, Parquet), JSON Lines, text lines, or a folder; - is standard input"
)
_FORMATS = ("csv", "strict-csv", "jsonl", "fasttext", "label-first", "dat", "lines")


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What the user has settled. Whatever is empty is worked out from the file."""

    text_column: str = ""
    label_column: str = ""
    id_column: str = ""
    encoding: str = ""
    input_format: str = ""
    separator: str = ""
    sheet: str = ""
    header: str = ""  # "none", a row's number, or a range of rows such as "1-3".
    where: tuple[str, ...] = ()  # Each is COLUMN=VALUE.
    multi_label: bool = False
    label_separator: str = ""  # Between the labels of one cell.
    keep_label: tuple[str, ...] = ()  # Classes that look like marks of a missing value.
    ordinal: bool = False
    keep_column: tuple[str, ...] = ()  # Columns whose values go with each record.
    borrowed: bool = False  # Given for another file, so that each applies only where it fits.

    def __post_init__(self) -> None:
        if self.input_format not in ("", *_FORMATS):
            raise UserError(f"--input-format must be one of {', '.join(_FORMATS)}")
        if len(self.separator) > 1 or self.separator in ('"', "\n", "\r"):
            raise UserError("--separator must be one character, or 'tab'")
        if not re.fullmatch(r"|none|[1-9]\d*(-[1-9]\d*)?", self.header):
            raise UserError("--header must be none, or rows from 1, such as 2 or 1-3")
        if not all(re.match("[^=]+=", condition) for condition in self.where):
            raise UserError("--where takes COLUMN=VALUE, such as split=train")
        try:
            b"\0\0\0\0".decode(codecs.lookup(self.encoding or "utf-8").name, "replace")
        except (LookupError, UnicodeError):
            raise UserError(f"--encoding: no text encoding {self.encoding!r}") from None

    @classmethod
    def from_flags(cls, flags: argparse.Namespace) -> "ReadOptions":
        """Takes the options from a command's parsed flags."""
        given = {field.name: getattr(flags, field.name, None) for field in dataclasses.fields(cls)}
        if given["separator"] in ("tab", "\\t"):
            given["separator"] = "\t"
        given |= {name: tuple(given[name] or ()) for name in ("where", "keep_label", "keep_column")}
        return cls(**{name: value for name, value in given.items() if value})

    @classmethod
    def parse(cls, flags: str) -> "ReadOptions":
        """Parses the key `data.read`, such as "--text-column review --where split=train"."""
        parser = Parser(add_help=False, allow_abbrev=False)
        add_reading_flags(parser, labelled=True)
        try:
            return cls.from_flags(parser.parse_args(shlex.split(flags)))
        except ValueError as error:  # A UserError, or an open quote.
            raise UserError(f"data.read: {error}") from None


def add_reading_flags(command: argparse.ArgumentParser, *, labelled: bool) -> None:
    """Declares the flags. A file without labels has an id column instead."""
    group = command.add_argument_group("reading the file (all are detected by default)")
    column = "a name, a number from 1, or a path into JSON such as data.text"
    group.add_argument("--text-column", metavar="NAME", help=f"{column}; A,B joins two")
    if labelled:
        group.add_argument("--label-column", metavar="NAME", help=f"{column}; A,B reads several")
        group.add_argument(
            "--label-separator", metavar="TEXT", help="between the labels in a multi-label cell"
        )
        group.add_argument(
            "--keep-label", action="append", metavar="NAME", help="a class, such as NA; repeatable"
        )
    else:
        group.add_argument("--id-column", metavar="NAME", help=column)
    group.add_argument("--header", metavar="ROW", help="its row, such as 1 or 1-3, or none")
    group.add_argument(
        "--where",
        action="append",
        metavar="COLUMN=VALUE",
        help="read only these rows; repeat it for more values or more columns",
    )
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8, cp949 or cp1252")
    group.add_argument("--separator", metavar="CHAR", help="between columns; 'tab' for a tab")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    group.add_argument("--input-format", metavar="NAME", help=", ".join(_FORMATS))
