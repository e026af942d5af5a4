"""The reading flags as a string, and what a further file borrows of them."""

import pytest

from lengthxfer.data.own_sets import read_other_file, read_own_file
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError

ROWS = [("정말 재미있는 영화였고 또 보고 싶다", "a"), ("너무 지루하고 뻔한 이야기 였다", "b")] * 3


def table(header, row="{0},{1}"):
    return header + "".join(row.format(*each) + "\n" for each in ROWS)


def test_a_string_of_flags_is_split_as_a_shell_splits_it():
    options = ReadOptions.parse("--text-column 'My text' --where a=1 --where=b=2 --separator tab")
    assert options == ReadOptions("My text", separator="\t", where=("a=1", "b=2"))
    assert ReadOptions.parse("") == ReadOptions()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--text review", "unrecognized arguments: --text"),
        ("--help", "unrecognized arguments"),
        ("--sheet", "argument --sheet: expected one"),
        ("--sheet 'open", "No closing quotation"),
        ("--header yes", "--header must be none"),
    ],
)
def test_a_bad_flag_names_the_key(flags, message):
    with pytest.raises(UserError, match=f"^data.read: {message}"):
        ReadOptions.parse(flags)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("flags", "content"),
    [
        ("--text-column b --label-column c", table("text,b,label,c\n", "x,{0},y,{1}")),
        ("--text-column b --label-column c --header 1-3", table("text,label\n")),
        ("--text-column b", table("")),
        ("--text-column 1 --label-column 2 --header none", table("")),
        ("--where split=train", table("text,label,split\nno,a,test\n", "{0},{1},train")),
        ("--where split=train", table("text,label\n")),
        ("--where split=train", table("Split ;text;label\nTest;no;a\n", "Train;{0};{1}")),
        ("--where lang=ko --where set=1", table("text,label,set\nno,a,2\n", "{0},{1},1.0")),
        ("--separator @", table("", "{0}@{1}")),
        ("--separator @ --encoding cp1252", table("text,label\n")),
    ],
)
def test_a_further_file_takes_the_flags_that_fit_it(tmp_path, flags, content, labelled):
    (path := tmp_path / "a.csv").write_text(content, "utf-8")
    records = read_other_file(str(path), ReadOptions.parse(flags), list, labelled=labelled)
    assert [x[1:3] for x in records] == [(a, b if labelled else None) for a, b in ROWS]


def test_unlabelled_lines_borrow_only_the_encoding(tmp_path):
    (path := tmp_path / "a.txt").write_text("Ja\nŐ\n", "cp852")
    flags = "--text-column body --where split=train --separator ; --encoding cp852"
    rows = read_own_file(str(path), flags, labelled=False).rows
    assert [text for text, _ in rows] == ["Ja", "Ő"]
    with pytest.raises(UserError, match="flags describe the training file"):
        read_other_file(str(path), ReadOptions.parse(flags), list, labelled=True)
