"""The cache folder, fingerprints, and files that are either whole or absent."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

from etils import epath

from lengthxfer.errors import UserError

AnyPath: TypeAlias = Path | epath.Path  # The second may lie in a bucket.


def cache_folder() -> Path:
    """`LENGTHXFER_CACHE`, or else `lengthxfer` in the user's cache folder."""
    if chosen := os.environ.get("LENGTHXFER_CACHE"):
        return Path(chosen).expanduser().resolve()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "lengthxfer"


def file_sha256(path: AnyPath) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(value: Any) -> str:
    """A short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def is_remote(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def folder_path(name: str | os.PathLike[str]) -> epath.Path:
    if "://" in os.fspath(name) and not is_remote(name):
        raise UserError(f"{name}: only local folders and gs:// paths are supported")
    return epath.Path(name if is_remote(name) else Path(name).expanduser())


@contextlib.contextmanager
def atomic_file(destination: AnyPath) -> Iterator[IO[bytes]]:
    """Opens a file that appears at `destination` only if the block ends without an error."""
    if is_remote(destination):  # An upload is atomic by itself.
        yield (buffer := io.BytesIO())
        destination.write_bytes(buffer.getvalue())
        return
    path = Path(destination)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(path, "partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """A folder that takes the place of `destination` only if the block ends without an error."""
    path = destination.resolve()
    partial, old = _beside(path, "partial"), _beside(path, "old")
    partial.mkdir(parents=True)
    try:
        yield partial
        for each in filter(Path.is_file, partial.rglob("*")):
            with each.open("rb") as file:
                os.fsync(file.fileno())
        if path.exists():
            path.rename(old)
        partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for leftover in partial, old:
            shutil.rmtree(leftover, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Finds out before the work, and not after it, that its result has nowhere to go."""
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}: {nearest}") from error


def _beside(path: Path, kind: str) -> Path:
    return path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.{kind}")


def write_record(path: AnyPath, version: int, record: Mapping[str, Any]) -> None:
    """Writes a JSON object that states the version of its format."""
    text = json.dumps({"format_version": version, **record}, indent=1, allow_nan=False)
    with atomic_file(path) as file:
        file.write(text.encode() + b"\n")


def read_record(path: AnyPath, version: int) -> dict[str, Any]:
    """Reads what `write_record` wrote, refusing formats newer than `version`."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        found = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or was not written by lengthxfer") from error
    check_version(found, version, path)
    return record


def check_version(found: int, newest: int, path: AnyPath) -> None:
    if found > newest:
        raise UserError(
            f"{path} has format version {found}, but this release reads up to {newest}; "
            "upgrade lengthxfer"
        )
