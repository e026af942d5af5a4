"""Kept columns, and answers as CSV, Parquet and xlsx."""

import contextlib
import csv
import datetime
import json
import tracemalloc
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from openpyxl.utils.escape import unescape

from lengthxfer.cli import main
from lengthxfer.commands import table_files
from tests import toys

TEXTS, LABELS = toys.raw_reviews(60)
FORMATS = ["jsonl", "csv", "parquet", "xlsx"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("answers")):
        toys.write_table(Path("a.csv"), text=TEXTS, label=LABELS)
        assert main(["train", "a.csv", "--out", "model", "--config.model.vectors=random"]) == 0
    return folder / "model"


@pytest.fixture
def run(model, capfd, tmp_path, monkeypatch):
    """Runs a command on the model, beside in.csv, and returns its standard error."""
    monkeypatch.chdir(tmp_path)
    columns = {"Label": LABELS[1:4], "input_label": ["a", "b", "c"], "zip": ["007", "08", "9"]}
    toys.write_table(Path("in.csv"), text=TEXTS[:3], **columns)

    def run(command, status=0):
        name, *flags = command.split()
        assert main([name, str(model), *flags]) == status, capfd.readouterr().err
        run.out, errors = capfd.readouterr()
        return errors

    return run


def read(name):
    if (path := Path(name)).suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        sheets = [list(sheet.values) for sheet in openpyxl.load_workbook(path)]
        return [dict(zip(names, row, strict=True)) for names, *rows in sheets for row in rows]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def write(path, values):
    with table_files.table_output(str(path), path.suffix[1:], {"x": None, "n": 0}) as write_rows:
        write_rows([value, n] for n, value in enumerate(values))
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_kept_columns_follow_the_id_and_overwrite_nothing(run, format):
    errors = run(f"predict in.csv --keep-column ZIP,label --keep-column 3,4 --out a.{format}")
    assert "'Label' is written as 'input_input_Label'" in errors
    rows = read(f"a.{format}")
    assert list(rows[0])[:5] == ["id", "zip", "input_input_Label", "input_label", "label"]
    expected = zip(["007", "08", "9"], LABELS[1:4], "abc", LABELS, strict=False)
    assert [tuple(row.values())[1:5] for row in rows] == list(expected)


@pytest.mark.parametrize("format", ["parquet", "xlsx"])
def test_probabilities_are_numbers_and_mistakes_have_the_same_formats(run, format):
    for name in "a.jsonl", f"a.{format}":
        run(f"predict in.csv --least-sure 2 --min-confidence 1 --keep-column zip --out {name}")
    for line, row in zip(read("a.jsonl"), read(f"a.{format}"), strict=True):
        probabilities = {f"p_{name}": x for name, x in line.pop("probabilities").items()}
        assert row == line | probabilities | {"blank": False}
    run(f"evaluate in.csv --mistakes wrong.{format}")
    found = {row["text"]: row["true_label"] for row in read(f"wrong.{format}")}
    assert found == dict(zip(TEXTS, LABELS[1:4], strict=False))


def test_a_kept_path_keeps_its_value_and_does_not_become_the_text(run):
    review = {"text": TEXTS[0], "by": {"age": 3, "score": float("nan")}}
    Path("in.jsonl").write_text(json.dumps({"review": review}))
    run("predict in.jsonl --keep-column review.by.age,review --out a.jsonl")
    (row,) = read("a.jsonl")
    assert (row["review.by.age"], row["label"]) == (3, LABELS[0])
    assert row["review"]["by"] == {"age": 3, "score": None}


def test_lines_keep_their_text_and_a_table_without_rows_its_columns(run):
    Path("in.txt").write_text("fine\n")
    run("predict in.txt --keep-column text --out a.csv")
    assert read("a.csv")[0]["text"] == "fine"
    Path("in.csv").write_text("text,zip\n")
    run("predict in.csv --keep-column zip --out a.parquet")
    schema = pyarrow.parquet.read_schema("a.parquet")
    assert (schema.names[1], schema.field("p_bad").type) == ("zip", pyarrow.float64())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("in.csv --keep-column zip,town --format csv", "no column is named 'town'"),
        ("in.txt --keep-column town --out a.xlsx", "has no column 'town'"),
        ("in.csv --format parquet", "name a file"),
        ("late.csv --out a.xlsx", "opens a quote"),
        ("late.csv --out a.parquet", "opens a quote"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_output(run, monkeypatch, flags, message):
    monkeypatch.setattr("lengthxfer.commands.inputs.TEXTS_AT_ONCE", 100)
    Path("in.txt").write_text("fine\n")
    Path("late.csv").write_text("text\n" + "fine\n" * 300 + '"never closed\n')
    before = toys.files_in(Path())
    (line,) = run(f"predict {flags}", status=1).splitlines()
    assert message in line
    assert (run.out, toys.files_in(Path())) == ("", before)


def test_text_stays_text_in_a_sheet(tmp_path):
    texts = ["=1+1", "007", "+49 170", "@x", "#N/A", " ", "a\0\x1b\r\n\uffff", "_x0041_x0041\x01"]
    path = write(tmp_path / "a.xlsx", [*texts, 2**60, float("inf"), "\ud800"])
    _, *cells = openpyxl.load_workbook(path).active["A"]
    assert [unescape(x.value) for x in cells] == [*texts, str(2**60), "inf", "\\ud800"]
    assert {x.data_type for x in cells} == {"s"}
    assert all(x.quotePrefix for x in cells[:5])


@pytest.mark.parametrize("text", ["ab" * 40_000, "a😀" * 12_000, "a\x01" * 9000], ids=len)
def test_a_long_text_continues_in_further_columns(tmp_path, capsys, text):
    short, long = read(write(tmp_path / "a.xlsx", ["short", text]))
    assert (short["x (2)"], short["n"], long.pop("n")) == (None, 0, 1)
    assert "".join(map(unescape, long.values())) == text
    assert max(len(x.encode("utf-16-le")) for x in long.values()) <= 2 * 32_767
    assert "'x' is too long for a cell" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "sheets"), [(0, 1), (6, 2), (7, 3)])
def test_a_full_sheet_continues_in_the_next(tmp_path, monkeypatch, count, sheets):
    monkeypatch.setattr(table_files, "_SHEET_ROWS", 4)
    path = write(tmp_path / "a.xlsx", range(count))
    assert [row["x"] for row in read(path)] == list(range(count))
    assert len(openpyxl.load_workbook(path).worksheets) == sheets


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 2**60, 1], None),
        ([1, 2.5], None),
        ([datetime.date(2024, 5, 1)], None),
        ([datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC)], None),
        ([(), ("a", "b"), None], [[], ["a", "b"], None]),
        ([1, None, "007", True, {"a": [1]}], ["1", None, "007", "true", '{"a": [1]}']),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
    ],
)
def test_a_parquet_column_has_the_type_that_fits_every_row(tmp_path, monkeypatch, values, expected):
    monkeypatch.setattr(table_files, "_BYTES_AT_ONCE", 1)
    found = [row["x"] for row in read(write(tmp_path / "a.parquet", values))]
    assert found == (expected or values)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_memory_does_not_grow_with_the_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(table_files, "_BYTES_AT_ONCE", 100_000)
    write(tmp_path / name, ["Loads the libraries."])
    tracemalloc.start()
    write(tmp_path / name, (f"{i} " + "word " * 2000 for i in range(1000)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3_000_000  # The texts have 10 MB.
