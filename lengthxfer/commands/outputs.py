"""Where a command writes: a stream, or a file that appears only once it is whole."""

import contextlib
import csv
import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from lengthxfer.console import raising_on_sigterm
from lengthxfer.data.files import STDIN
from lengthxfer.errors import UserError
from lengthxfer.storage import atomic_file, check_writable

Write = Callable[[str], object]
_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR, _STDERR_DESCRIPTOR = 0, 1, 2


def check_output(name: str | None, *inputs: str) -> None:
    """Refuses, before any work, a file that can't be written or that the command reads."""
    written = _regular_file(_STDOUT_DESCRIPTOR if name is None or name == STDIN else name)
    for each in inputs:
        if written and written == _regular_file(_STDIN_DESCRIPTOR if each == STDIN else each):
            output = "standard output" if name in (None, STDIN) else name
            raise UserError(f"{output} is also an input; write to another file")
    if name is None or name == STDIN:
        return
    path = Path(name).expanduser()
    if path.is_dir() or name.endswith("/"):
        raise UserError(f"{name!r} is a folder; name a file to write")
    for folder in (Path(x).expanduser() for x in inputs if x != STDIN):
        if folder.is_dir() and path.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{name} lies inside the input {folder}; write somewhere else")
    if not path.exists():
        check_writable(path)


def is_same_place(name: str, other: str) -> bool:
    return Path(name).expanduser().resolve() == Path(other).expanduser().resolve()


def is_stream(name: str | None) -> bool:
    """Whether output goes to something that is open already, or that can't be replaced."""
    if name is None or name == STDIN or re.fullmatch(r"/(dev|proc/\w+)/fd/\d+", name):
        return True
    if file := _regular_file(name):
        return file in (_regular_file(_STDOUT_DESCRIPTOR), _regular_file(_STDERR_DESCRIPTOR))
    return Path(name).expanduser().exists()


def _regular_file(name_or_descriptor: str | int) -> tuple[int, int] | None:
    """The device and inode of a regular file, however it is reached; None for anything else."""
    try:
        if isinstance(name_or_descriptor, int):
            status = os.fstat(name_or_descriptor)
        else:
            status = Path(name_or_descriptor).expanduser().stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextlib.contextmanager
def binary_output(name: str | None) -> Iterator[IO[bytes]]:
    """Opens a stream, or a file that appears only once it is whole."""
    if name is None or name == STDIN:
        yield sys.stdout.buffer
    elif is_stream(name):
        with Path(name).expanduser().open("ab") as stream:
            yield stream
    else:
        with (
            raising_on_sigterm("Got SIGTERM, and wrote no file."),
            _naming_a_closed_pipe(name),
            atomic_file(Path(name).expanduser().resolve()) as file,
        ):
            yield file


@contextlib.contextmanager
def text_output(name: str | None) -> Iterator[Write]:
    """Opens `binary_output` for UTF-8 text."""
    with binary_output(name) as file:

        def write(text: str) -> None:
            file.write(text.encode(errors="backslashreplace"))
            file.flush()

        yield write


@contextlib.contextmanager
def _naming_a_closed_pipe(name: str) -> Iterator[None]:
    """A closed pipe ends a command in silence, which would hide that a file is missing."""
    try:
        yield
    except BrokenPipeError:
        print(f"{name} was not written, since the output's reader stopped early", file=sys.stderr)
        raise


def json_line(id_: Any, prediction: Mapping[str, Any]) -> str:
    text = json.dumps({"id": id_, **prediction}, ensure_ascii=False)
    # Some readers also end a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def csv_line(cells: Sequence[Any]) -> str:
    csv.writer(line := io.StringIO()).writerow(map(_never_a_formula, cells))
    return line.getvalue()


def _never_a_formula(cell: Any) -> Any:
    """Quotes a text that a spreadsheet would run as a formula."""
    starts_like_one = isinstance(cell, str) and re.match(r"[\t\r]|\s*[=+\-@]", cell)
    return f"'{cell}" if starts_like_one and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell
