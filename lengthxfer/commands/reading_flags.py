"""The flags that say how to read a user's file."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lengthxfer.data.files.reading import ReadOptions

FILE_HELP = (
    "a table (CSV, TSV, xlsx, Parquet), JSON Lines, text lines, or a folder; - is standard input"
)


def add_to(command: argparse.ArgumentParser, *, labelled: bool) -> None:
    group = command.add_argument_group("reading the file (all are detected by default)")
    column = "a name, a number from 1, or a path into JSON such as data.text"
    group.add_argument("--text-column", metavar="NAME", help=f"{column}; A,B joins two")
    group.add_argument("--label-column" if labelled else "--id-column", metavar="NAME", help=column)
    if labelled:
        group.add_argument(
            "--label-separator", metavar="TEXT", help="between the labels in a multi-label cell"
        )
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
    group.add_argument(
        "--input-format",
        metavar="NAME",
        help="csv, strict-csv, jsonl, fasttext, label-first, dat or lines",
    )


def options(flags: argparse.Namespace) -> "ReadOptions":
    from lengthxfer.data.files.reading import ReadOptions  # Late, so that --help comes at once.

    given = {
        field.name: getattr(flags, field.name, None) for field in dataclasses.fields(ReadOptions)
    }
    if given["separator"] in ("tab", "\\t"):
        given["separator"] = "\t"
    given["where"] = tuple(given["where"] or ())
    return ReadOptions(**{name: value for name, value in given.items() if value})
