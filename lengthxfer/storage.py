"""The cache folder, fingerprints, and files that are either whole or absent."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

from etils import epath

from lengthxfer.errors import UserError
from lengthxfer.migrations import Format

AnyPath: TypeAlias = Path | epath.Path  # The second may lie in a bucket.


def cache_folder() -> Path:
    """Returns `LENGTHXFER_CACHE`, or else `lengthxfer` in the user's cache folder."""
    if chosen := os.environ.get("LENGTHXFER_CACHE"):
        return Path(chosen).expanduser().resolve()

    import platformdirs

    return platformdirs.user_cache_path("lengthxfer")


def file_sha256(path: AnyPath) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """Returns a short, stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def is_remote(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def folder_path(name: str | os.PathLike[str]) -> epath.Path:
    """Parses the name of a local folder, or of one in a Cloud Storage bucket."""
    if "://" in os.fspath(name) and not is_remote(name):
        raise UserError(f"{name}: only local folders and gs:// paths are supported")
    return epath.Path(name if is_remote(name) else Path(name).expanduser())


@contextlib.contextmanager
def atomic_file(destination: AnyPath) -> Iterator[IO[bytes]]:
    """Opens a file that appears at `destination` only if the block ends without an error.

    It takes the permissions of a file that it replaces.
    """
    if is_remote(destination):  # An upload is atomic by itself.
        yield (buffer := io.BytesIO())
        destination.write_bytes(buffer.getvalue())
        return
    path = Path(destination)
    partial = _hidden_beside(path)
    try:
        with partial.open("wb") as file:
            _keep_mode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """Makes a folder that replaces `destination` only if the block ends without an error.

    The folder and its files take the permissions of those that they replace.
    """
    path = destination.resolve()
    partial = _hidden_beside(path)
    old = partial.with_suffix(".old")
    try:
        partial.mkdir()
        yield partial
        for each in [*partial.rglob("*"), partial]:
            if each.is_file():
                with each.open("rb") as file:
                    os.fsync(file.fileno())
            _keep_mode(path / each.relative_to(partial), each)
        # No rename replaces a full folder. A kill between these two leaves both whole, but hidden.
        if path.exists():
            path.rename(old)
        partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for folder in partial, old:
            shutil.rmtree(folder, ignore_errors=True)


def write_once(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Writes a file of the cache unless it exists. Of several jobs, one does the work."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with atomic_file(path) as file:
                write(file)


def _keep_mode(old: Path, new: Path) -> None:
    # There may be no old file, and some mounts have no permissions to set.
    with contextlib.suppress(OSError):
        shutil.copymode(old, new)


def _hidden_beside(path: Path) -> Path:
    """Returns an unused name to write to. `tempfile` would make the result private to its owner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")


def check_writable(path: Path) -> None:
    """Refuses a path that can't be written, so that no work is done in vain."""
    nearest = next(folder for folder in path.resolve().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"can't write {path}: {error.strerror}: {nearest}") from error


def check_replaceable(
    name: str | os.PathLike[str], kind: str, is_one: Callable[[set[str]], bool], *, overwrite: bool
) -> None:
    """Refuses to replace anything but an empty folder or, on request, one of a `kind`.

    `kind` is a phrase such as "an export", and `is_one` tells one by the names in its folder.
    """
    path = Path(name).expanduser()
    if path.exists():
        found = {each.name for each in path.iterdir()} - {".DS_Store"} if path.is_dir() else {""}
        if found and not is_one(found):
            raise UserError(f"{name} exists and is not just {kind}; choose another folder")
        if found and not overwrite:
            raise UserError(
                f"{name} holds {kind} already; choose another folder, or replace it with "
                "--overwrite (overwrite=True in Python)"
            )
    if path.resolve() == Path.cwd() or "://" in os.fspath(name):
        raise UserError(f"can't write {kind} as {name}; name a new local folder")
    check_writable(path)


def write_folder(name: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Writes a folder, whole or not at all, from its files' contents by relative path."""
    with atomic_folder(Path(name).expanduser()) as folder:
        for file, content in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)


def checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def encode_record(format: Format, record: Mapping[str, Any], *, sealed: bool = False) -> bytes:
    """Returns a record as JSON that states its format's version and, if sealed, its checksum."""
    record = {"format_version": format.version, **record}
    seal = {"checksum": _seal(record)} if sealed else {}
    text = json.dumps(record | seal, indent=1, ensure_ascii=False, allow_nan=sealed)
    return text.encode(errors="backslashreplace") + b"\n"


def decode_record(
    content: bytes, format: Format, path: AnyPath, *, sealed: bool = False
) -> dict[str, Any]:
    """Reads what `encode_record` gave in any release, as this one would have written it."""
    try:
        record: dict[str, Any] = json.loads(content)
        version = int(record["format_version"])
        format.check(version, path)
        if not sealed or record.pop("checksum") == _seal(record):
            del record["format_version"]
            return format.upgraded(record, version, path)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise damaged(path)


def write_record(path: AnyPath, format: Format, record: Mapping[str, Any]) -> None:
    content = encode_record(format, record)
    with atomic_file(path) as file:
        file.write(content)


def read_record(path: AnyPath, format: Format) -> dict[str, Any]:
    return decode_record(path.read_bytes(), format, path)


def verified(content: bytes, checksum: str, path: AnyPath) -> bytes:
    """Returns a file's content, if it has the checksum that its folder's record states."""
    if hashlib.sha256(content).hexdigest() != checksum:
        raise damaged(path)
    return content


def damaged(path: AnyPath) -> UserError:
    return UserError(f"{path} is missing, damaged or edited, or was not written by lengthxfer")


def _seal(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
