"""Labels and sets of labels, however they were written."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from lengthxfer.commands.inputs import read_training_files
from lengthxfer.data.classes import class_finder
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError

SETS = [("late",), ("late", "dear"), ()]
CHOICES = "annotations.result.value.choices"


def table(cells, header="label"):
    """A text to each cell, or to each tuple of cells."""
    file = io.StringIO(f"text,{header}\n")
    file.seek(0, io.SEEK_END)
    rows = (x if isinstance(x, tuple) else (x,) for x in cells)
    csv.writer(file).writerows((f"the text number {i}", *x) for i, x in enumerate(rows))
    return file.getvalue()


def objects(values, key="label"):
    return "".join(json.dumps({"text": f"text {i}", key: x}) + "\n" for i, x in enumerate(values))


@pytest.fixture
def labels(read):
    def labels(content, **options):
        name = "a.jsonl" if content.startswith("{") else "a.csv"
        return [label for _, label in read(content, name, **options)]

    return labels


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_cell_is_a_list_only_if_all_of_it_is_one(labels, multi_label):
    cells = ['[Bug] "Export"', "[Won't fix] can't repeat", "{EU} 'tax'", '["a"] or ["b"]']
    cells += ["(old) 'login' (web)", "[P1] [UI]"]
    found = labels(table(cells), multi_label=multi_label)
    assert found == [(x,) if multi_label else x for x in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["('late',)", "('late', 'dear')", "()"],
        ["{'late'}", "{'late', 'dear'}", "set()"],
        ["['late']", "['late'\n 'dear']", "[]"],
        ["[np.str_('late')]", "[np.str_('late'), np.str_('dear')]", "[]"],
        ["[late]", "[late, dear]", "[]"],
        ["[late]", "[late; dear]", "[ ]"],
        ["{late}", '{late,"dear"}', "{}"],
        ["{'late': True, 'dear': False}", "{'late': 1, 'dear': 1.0}", "{'late': 0, 'dear': 0}"],
        ['{"late": "yes", "dear": "no"}', '{"choices": ["late", "dear"]}', ""],
    ],
)
def test_a_set_of_labels_as_a_program_prints_it(labels, cells):
    assert list(map(set, labels(table(cells), multi_label=True))) == list(map(set, SETS))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([True, False], "a row of"),
        ("[ True False]", "a row of"),
        ("[1. 0. 0.]", "a row of"),
        ("0 1 0", "a row of"),
        ("yes;no;no", "a row of"),
        ([1, -1, -1], "a row of"),
        (["O", "B-ITEM", "O"], "a row of"),
        ([[4, 10, "ITEM"]], "spans or scores"),
        ("[(4, 10, 'ITEM')]", "spans or scores"),
        ([["late", 0.9]], "spans or scores"),
        ([0.1, 0.9], "spans or scores"),
        ("{late=1, dear=0}", "spans or scores"),
        ("{'late': 0.9, 'dear': 0.2}", "neither yes nor no"),
        ('[{"start": 4, "end": 10, "labels": ["ITEM"]}]', "neither yes nor no"),
        ('c("late", "dear")', "cut within brackets"),
        ("late, other (tax, fees)", "cut within brackets"),
    ],
)
def test_what_is_no_set_of_names_is_refused(labels, value, cause):
    with pytest.raises(UserError, match=f"line 1: .*{cause}"):
        labels(objects([value]), multi_label=True)


@pytest.mark.parametrize(
    "values",
    [[[0, 1], [1, 0]], [[{"label": "late", "on": x}, {"label": "dear", "on": 2}] for x in (0, 2)]],
)
def test_labels_that_every_text_has_are_refused(tmp_path, values):
    (path := tmp_path / "a.jsonl").write_text(objects(values, "tags"))
    with pytest.raises(UserError, match="every text has the labels"):
        read_training_files(str(path), None, None, ReadOptions(multi_label=True))


def test_numbered_labels_are_no_row_of_flags(labels):
    assert labels(objects([[0, 1], [2]]), multi_label=True) == [("0", "1"), ("2",)]


def test_a_null_leaves_a_set_unknown_but_not_a_class(labels):
    cats = [{"late": 1, "dear": None}, {"late": 0, "dear": 1}, {"late": None, "dear": None}]
    assert labels(objects(cats, "cats"), multi_label=True) == [("dear",)]
    assert labels(table(map(str, cats)), multi_label=True) == [("dear",)]
    assert labels(objects(cats, "cats")) == ["late", "dear"]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("late,dear", [(1, 0), (1, 1), (0, 0), (1, ""), ("NA", 0)]),
        ("late,dear", [("TRUE", "FALSE"), ("1.0", "Yes"), ("no", "0.0")]),
        ("late,dear", [("x", ""), ("X", "\N{CHECK MARK}"), ("", "")]),
        ("late,dear", [("late", ""), ("late", "dear"), ("", "")]),
        ("tag 1,tag 2", [("late", "NA"), ("late", "dear"), ("", "")]),
    ],
)
def test_labels_in_several_columns(labels, header, rows):
    assert labels(table(rows, header), multi_label=True, label_column=header) == SETS


def test_columns_of_yes_and_no_may_be_one_hot_and_hold_nothing_else(labels):
    options = {"label_column": "late,dear"}
    assert labels(table([(1, 0), (0, 1)], "late,dear"), **options) == ["late", "dear"]
    assert labels('{"text": "a", "late": true, "dear": false}', **options) == ["late"]
    for rows in [(1, 0), (2, 1)], [("ja", "nein"), ("ja", "ja")]:
        with pytest.raises(UserError, match="neither yes nor no"):
            labels(table(rows, "late,dear"), multi_label=True, **options)
    with pytest.raises(UserError, match="only some of"):
        labels(table([1, 0], "late"), multi_label=True, borrowed=True, **options)


@pytest.mark.parametrize("header", ["label,label_2", "Tag1,Tag2", "topic,also", "label,"])
def test_a_further_column_of_labels_is_not_ignored(labels, header):
    content = table([("late", ""), ("dear", ""), ("late", "dear"), *[("torn", "")] * 3], header)
    with pytest.raises(UserError, match="pass --label-column"):
        labels(content, multi_label=True)
    assert labels(content, multi_label=True, label_column="2,3")[2] == ("late", "dear")
    assert labels(content, multi_label=True, label_column="2")[2] == ("late",)


def test_a_row_for_each_label_gives_one_text(read):
    content = "id,text,label\n1,a b,late\n2,c d,dear\n3,a b ,dear\n4,c d,dear\n"
    expected = [("a b", ("late", "dear")), ("c d", ("dear",)), ("c d", ("dear",))]
    assert read(content, multi_label=True) == expected
    assert len(read(content + "5,e f,late|dear\n", multi_label=True)) == 5  # Each row is a set.


def test_a_task_without_an_annotation_is_skipped_and_one_without_a_choice_is_not(labels, read):
    done = [{"result": [{"value": {"choices": ["late"]}}]}]
    tasks = [[], None, [{"result": [], "was_cancelled": True}], done, [{"result": []}]]
    found = labels(objects(tasks, "annotations"), multi_label=True, label_column=CHOICES)
    assert found == [("late",), ()]
    assert "3 skipped" in read.account
    responses = objects([[], [{"value": ["late"]}], [{"status": "discarded"}]], "responses")
    assert labels(responses, multi_label=True, label_column="responses.value") == [("late",)]
    tags = objects([[], [{"name": "late"}]], "tags")
    assert labels(tags, multi_label=True, label_column="tags.name") == [(), ("late",)]


@pytest.mark.parametrize(
    ("cells", "ordinal"),
    [(["1", "1,5", "2", "4,5", "5"], False), (["7", "7,25"], False), (["3", "4", "3,4"], True)],
)
def test_a_decimal_comma_draws_no_advice(labels, read, cells, ordinal):
    assert labels(table(cells), **({"ordinal": True} if ordinal else {})) == cells
    assert "warning" not in read.account


@pytest.mark.parametrize(
    "spellings",
    [
        ["1,5", "1.5", "1.50", "1,50"],
        ["-7.3", "\u22127,3"],
        ["Order \u2013 late", "Order - late", "Order\u2014late", "Order \u2011 late"],
        ["Can't pay", "Can\u2019t pay", "Can\u00b4t pay"],
        ['The "Pro" plan', "The \u201cPro\u201d plan", "The \u201ePro\u201c plan"],
        ["Other...", "Other\u2026", "Oth\u00ader...\u200e"],
    ],
)
def test_typography_makes_no_class(labels, spellings):
    assert labels(table(spellings)) == spellings[:1] * len(spellings)
    assert set(map(class_finder(["else", spellings[0]]), spellings)) == {1}


def test_signs_and_section_numbers_stay_apart(labels):
    cells = ["-", "--", "A-", "A", "1.1", "1.10", "1,000", "1.000,5"]
    assert labels(table(cells)) == cells


@pytest.mark.parametrize("name", ["NA", "N/A", "Null", "nan"])
def test_the_message_names_the_flag_that_keeps_a_missing_value_mark(labels, read, name):
    content = table([name, "EU", "#REF!"])
    assert labels(content) == ["EU"]
    assert f"--keep-label {name}" in read.account
    kept = ReadOptions.parse(f"--keep-label {name}").keep_label
    assert labels(content, keep_label=kept) == [name, "EU"]
    assert labels(table([f"{name}|EU"]), keep_label=kept, multi_label=True) == [(name, "EU")]


NAMES = {"names": ["late", "dear"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    ("feature", "key"),
    [
        ({"feature": NAMES, "_type": "Sequence"}, None),
        ([NAMES], None),
        ({"feature": {"label": NAMES}, "_type": "Sequence"}, "label"),
        ({"label": {"feature": NAMES, "_type": "List"}}, "label"),
    ],
)
def test_hugging_faces_class_names_are_found_at_any_depth(read, feature, key):
    tags = [{key: x} if key else x for x in ([0], [0, 1], [], [-1])]
    metadata = {"huggingface": json.dumps({"info": {"features": {"tags": feature}}})}
    content = pyarrow.table({"text": list("abcd"), "tags": tags}, metadata=metadata)
    pyarrow.parquet.write_table(content, file := io.BytesIO())
    assert [x for _, x in read(file.getvalue(), "a.parquet", multi_label=True)] == SETS
