import hashlib
import signal
import stat
import subprocess
import sys

import pytest

from lengthxfer.storage import atomic_file, atomic_folder, cache_folder, file_sha256

# Saves a file or a folder, and is killed while writing, or before or after the folder moves in.
KILLED_SAVE = """
import os, shutil, signal, sys
from pathlib import Path
from lengthxfer.storage import atomic_file, atomic_folder

path, moment, rename = Path(sys.argv[1]), sys.argv[2], Path.rename

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

if moment == "file":
    with atomic_file(path):
        die()
with atomic_folder(path) as folder:
    (folder / "weights").write_text("killed")
    if moment == "writing":
        die()
    elif moment == "before":
        Path.rename = lambda old, new: die() if new == path else rename(old, new)
    else:
        shutil.rmtree = die
"""


def kill_a_save(path, moment):
    done = subprocess.run([sys.executable, "-c", KILLED_SAVE, path, moment])
    assert done.returncode == -signal.SIGKILL
    assert list(path.parent.glob(".*"))


def save_file(path, content):
    with atomic_file(path) as file:
        file.write(content)


def save_folder(path, content):
    with atomic_folder(path) as folder:
        (folder / "weights").write_text(content)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_cache_is_the_named_folder_or_else_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "mine"))
    assert cache_folder() == tmp_path / "mine"
    monkeypatch.delenv("LENGTHXFER_CACHE")
    assert cache_folder() == tmp_path / "lengthxfer"


def test_a_files_checksum_is_its_sha256(tmp_path):
    save_file(tmp_path / "a", b"abc" * 500_000)
    assert file_sha256(tmp_path / "a") == hashlib.sha256(b"abc" * 500_000).hexdigest()


@pytest.mark.parametrize("wanted", [0o600, 0o664, 0o444])
def test_a_replaced_file_has_its_mode_from_the_first_byte(tmp_path, wanted):
    save_file(path := tmp_path / "out.csv", b"old")
    path.chmod(wanted)
    with atomic_file(path) as file:
        assert [mode(each) for each in tmp_path.glob(".*.partial")] == [wanted]
        file.write(b"new")
    assert (path.read_bytes(), mode(path)) == (b"new", wanted)


def test_a_replaced_folder_and_its_files_keep_their_modes(tmp_path):
    save_folder(path := tmp_path / "model", "old")
    path.chmod(0o700)
    (path / "weights").chmod(0o600)
    save_folder(path, "new")
    assert (path / "weights").read_text() == "new"
    assert (mode(path), mode(path / "weights")) == (0o700, 0o600)


def test_new_files_and_folders_have_the_usual_modes(tmp_path):
    save_file(tmp_path / "file", b"")
    save_folder(tmp_path / "folder", "")
    (tmp_path / "usual").mkdir()
    (tmp_path / "usual/file").touch()
    assert mode(tmp_path / "file") == mode(tmp_path / "usual/file")
    assert mode(tmp_path / "folder") == mode(tmp_path / "usual")


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_a_failed_write_leaves_nothing(tmp_path, atomic):
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "out"):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_killed_write_leaves_the_old_file_however_long_its_name(tmp_path):
    save_file(path := tmp_path / ("좋" * 80), b"old")
    kill_a_save(path, "file")
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("moment", "folder", "survivor"),
    [("writing", "model", "old"), ("before", ".model.*.old", "old"), ("after", "model", "killed")],
)
def test_a_killed_write_leaves_a_whole_folder(tmp_path, moment, folder, survivor):
    save_folder(path := tmp_path / "model", "old")
    kill_a_save(path, moment)
    assert [each.read_text() for each in tmp_path.glob(f"{folder}/weights")] == [survivor]
    save_folder(path, "new")
    assert (path / "weights").read_text() == "new"


def test_a_living_writer_is_left_alone(tmp_path):
    with atomic_file(tmp_path / "a") as file, atomic_folder(tmp_path / "model") as folder:
        file.write(b"slow")
        (folder / "weights").write_text("slow")
        save_file(tmp_path / "a", b"quick")
        save_folder(tmp_path / "model", "quick")
    assert (tmp_path / "a").read_text() == (tmp_path / "model/weights").read_text() == "slow"
    assert not list(tmp_path.glob(".*"))
