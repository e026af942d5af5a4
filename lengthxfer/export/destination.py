"""Writing an export's folder, whole or not at all, and never over anything else."""

from collections.abc import Callable, Mapping
from pathlib import Path

from lengthxfer.errors import UserError
from lengthxfer.storage import atomic_folder, check_writable


def write_export(
    out: str | Path,
    make_files: Callable[[], Mapping[str, bytes]],
    is_export: Callable[[set[str]], bool],
    *,
    overwrite: bool,
) -> None:
    """Checks the place, and only then makes the files. `is_export` judges a folder by its names."""
    path = Path(out).expanduser()
    if path.exists():
        found = {each.name for each in path.iterdir()} - {".DS_Store"} if path.is_dir() else {""}
        if found and not is_export(found):
            raise UserError(f"{path} exists and is not just an export; choose another folder")
        if found and not overwrite:
            raise UserError(f"{path} holds an export already; replace it with --overwrite")
    if path.resolve() == Path.cwd():
        raise UserError("can't export over the current folder; name a new one")
    check_writable(path)
    files = make_files()
    with atomic_folder(path) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
