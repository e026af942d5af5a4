"""Pipes, memory, imports, and where `predict` may write."""

import gzip
import os
import signal
import subprocess
import sys
import tarfile
import time
import tracemalloc
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError
from tests import toys

READ = """
import sys
sys.modules[sys.argv[2]] = None  # As if it were not installed.
from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions
print([x.text for x in RecordFile(sys.argv[1], ReadOptions(), labelled=False)])
"""


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    """The command, up to its file."""
    folder = tmp_path_factory.mktemp("models")
    with tarfile.open(Path(__file__).parents[2] / "fixtures/models_v1.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return [sys.executable, "-m", "lengthxfer.cli", "predict", str(folder / "cnn")]


def run(command, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, env=toys.environment(), text=True, timeout=120, **streams)


@pytest.mark.parametrize(
    ("start", "more", "texts"),
    [
        ("one\n", "two\n", ["one", "two"]),
        ('id,text\n1,"one\nline"\n', "2,two\n", ["one\nline", "two"]),
        ('{"text": "하나"}\n\n', '{"text": "둘"}\n', ["하나", "둘"]),
    ],
)
def test_what_came_before_a_pipes_pause_is_handed_over_before_waiting(start, more, texts):
    reader, writer = os.pipe()
    os.write(writer, start.encode())
    found, at_pause = [], []

    def resume():
        at_pause.append(list(found))
        os.write(writer, more.encode())
        os.close(writer)

    for record in RecordFile(
        f"/dev/fd/{reader}", ReadOptions(), labelled=False, before_waiting=resume
    ):
        found.append(record.text)
    os.close(reader)
    assert (at_pause, found) == ([texts[:1]], texts)


def test_a_pause_after_an_empty_line_does_not_decide_the_format():
    reader, writer = os.pipe()
    os.write(writer, b"\n")

    def resume():
        os.write(writer, b'{"text": "one"}\n')
        os.close(writer)

    file = RecordFile(f"/dev/fd/{reader}", ReadOptions(), labelled=False, before_waiting=resume)
    assert [record.text for record in file] == ["one"]
    os.close(reader)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"PAR1" + bytes(99), "from a pipe"), (gzip.compress(b"fine\n"), "gzipped")],
    ids=["parquet", "gzip"],
)
def test_a_pipe_carries_only_text(content, message):
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with pytest.raises(UserError, match=message):
        list(RecordFile(f"/dev/fd/{reader}", ReadOptions(), labelled=False))
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("a.csv", "id,text\n", '1,"{}, \nor so"\n'), ("a.jsonl", "", '{{"text": "{}"}}\n')],
)
def test_memory_does_not_grow_with_the_file(tmp_path, name, header, line):
    (tmp_path / name).write_text(header + line.format("word " * 200) * 10_000)
    tracemalloc.start()
    count = sum(1 for _ in RecordFile(str(tmp_path / name), ReadOptions(), labelled=False))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 3_000_000  # The file has 10 MB.


def test_parquet_with_nanoseconds_needs_no_pandas(tmp_path):
    times = pyarrow.array([1_700_000_000_000_000_001], pyarrow.timestamp("ns"))
    nested = pyarrow.ListArray.from_arrays([0, 1], pyarrow.StructArray.from_arrays([times], ["at"]))
    table = pyarrow.table({"text": ["fine"], "seen": times, "edits": nested})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    result = run([sys.executable, "-c", READ, tmp_path / "a.parquet", "pandas"])
    assert result.stdout == "['fine']\n", result.stderr


def test_ascii_text_does_not_wait_for_chardet_to_load(tmp_path):
    (tmp_path / "a.txt").write_text("fine\n")
    result = run([sys.executable, "-c", READ, tmp_path / "a.txt", "chardet"])
    assert result.stdout == "['fine']\n", result.stderr


def test_a_redirected_input_or_output_is_never_written_over(predict, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("text\nfine\n")
    with path.open() as read, path.open("a") as appended:
        for result in (
            run([*predict, "--out", path], stdin=read),
            run([*predict, path], stdout=appended),
        ):
            assert result.returncode == 1
            assert "is also an input" in result.stderr
    assert path.read_text() == "text\nfine\n"


def test_dev_stdout_appends_to_a_log(predict, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        run([*predict, "--out", "/dev/stdout", "--format", "csv"], input="fine\n", stdout=file)
    assert [line.split(",")[0] for line in log.read_text().splitlines()] == ["earlier", "id", "1"]


def test_sigterm_leaves_no_partial_file(predict, tmp_path):
    command = [*predict, "--out", tmp_path / "out.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=toys.environment()) as process:
        process.stdin.write(b"fine\n")
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while not any(path.stat().st_size for path in tmp_path.iterdir()):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert not list(tmp_path.iterdir())
