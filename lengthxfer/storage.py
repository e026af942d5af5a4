"""The cache folder, fingerprints, and files that are either whole or absent."""

import contextlib
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from lengthxfer.errors import UserError


def cache_folder() -> Path:
    """`LENGTHXFER_CACHE`, or else `lengthxfer` in the user's cache folder."""
    if chosen := os.environ.get("LENGTHXFER_CACHE"):
        return Path(chosen).expanduser().resolve()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "lengthxfer"


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file that appears at `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_record(path: Path, version: int, record: Mapping[str, Any]) -> None:
    """Writes a JSON object that states the version of its format."""
    text = json.dumps({"format_version": version, **record}, indent=1, allow_nan=False)
    with atomic_file(path) as file:
        file.write(text.encode() + b"\n")


def read_record(path: Path, version: int) -> dict[str, Any]:
    """Reads what `write_record` wrote, refusing formats newer than `version`."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        check_version(record.pop("format_version"), version, path)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or was not written by lengthxfer") from error
    return record


def check_version(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise UserError(
            f"{path} has format version {found}, but this release reads up to {newest}; "
            "upgrade lengthxfer"
        )
