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
    for role in "text", "label" if labelled else "id":
        group.add_argument(f"--{role}-column", metavar="NAME", help="a name, or a number from 1")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8, cp949 or cp1252")
    group.add_argument("--separator", metavar="CHAR", help="between columns; 'tab' for a tab")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")
    group.add_argument(
        "--input-format", metavar="NAME", help="csv, strict-csv, jsonl, fasttext, dat or lines"
    )


def options(flags: argparse.Namespace) -> "ReadOptions":
    from lengthxfer.data.files.reading import ReadOptions  # Late, so that --help comes at once.

    given = {
        field.name: getattr(flags, field.name, None) for field in dataclasses.fields(ReadOptions)
    }
    if given["separator"] in ("tab", "\\t"):
        given["separator"] = "\t"
    return ReadOptions(**{name: value for name, value in given.items() if value})
