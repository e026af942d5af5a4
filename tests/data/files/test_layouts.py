"""Where a file has its header, its rows and its texts, and how large it may be."""

import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from lengthxfer.data.files import json_documents, reading, sources, tables
from lengthxfer.errors import UserError

TEXTS = [f"The parcel number {i} came today" for i in range(8)]
ROWS = list(zip(TEXTS, ["good", "bad"] * 4, strict=True))
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]


def lines(*rows):
    return "".join((row if isinstance(row, str) else ",".join(row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "texts", "others"),
    [
        ("wording,Comment", TEXTS, ["call them back today"] + [""] * 7),
        ("wording,Comment", TEXTS, ["no comment was left"] * 8),
        ("wording,Message", TEXTS, [f"sent {i}" for i in range(8)]),
        ("wording,Feedback", TEXTS, TEXTS[:4] + [""] * 4),
        ("wording,text", TEXTS, ["see the last one"] + [""] * 7),
        ("query,remark", [f"kettle {i}" for i in range(8)], ["ask about this one"] + [""] * 7),
    ],
)
def test_a_column_with_little_in_it_is_not_taken_for_the_texts(read, header, texts, others):
    with pytest.raises(UserError, match="pass --text-column"):
        read(lines(header, *zip(texts, others, strict=True)), labelled=False, header="1")


def test_a_sparse_column_without_a_rival_is_the_text(read):
    rows = [(f"user{i}", text if i < 2 else "") for i, text in enumerate(TEXTS)]
    assert read(lines("user,comment", *rows), labelled=False) == [x for _, x in rows]


@pytest.mark.parametrize(
    "first", ["Best purchase yet,superb", "Excellent,superb", "love it,Superb", "Wow!,superb"]
)
def test_a_short_first_row_of_a_rare_class_is_not_lost(read, first):
    with pytest.raises(UserError, match="pass --header 1 or --header none"):
        read(lines(first, *ROWS))


@pytest.mark.parametrize("label", ["", "NA", "5 stars"])
def test_a_first_row_with_an_odd_rating_is_not_lost(read, label):
    rows = [(text, str(i % 2) if i else label) for i, text in enumerate(TEXTS)]
    assert read(lines(*rows), labelled=False) == TEXTS


@pytest.mark.parametrize(
    "header", ["wording,verdict", "Meinung,Urteil", "Customer comment,Our verdict", "Q_1,v2"]
)
def test_unfamiliar_names_are_still_a_header(read, header):
    assert read(lines(header, *ROWS)) == ROWS


@pytest.mark.parametrize("tail", ["; more to follow", ";-)", " | Shop News", "\tsee above"])
def test_a_header_without_a_separator_has_one_column(read, tail):
    texts = [text + tail for text in TEXTS]
    assert read(lines("review", *texts), labelled=False) == texts
    assert read(lines("wording", *texts), labelled=False, text_column="wording") == texts


def test_an_unfamiliar_lone_name_cuts_no_text(read):
    with pytest.raises(UserError, match="whether 'wording' is a header"):
        read(lines("wording", *(f"{text}; thanks" for text in TEXTS)), labelled=False)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"count": 8, "results": OBJECTS},
        {"message": "all is well", "errors": [], "data": {"page": 1, "items": OBJECTS}},
        {"labels": ["good", "bad"], "users": [{"name": "A B"}] * 9, "examples": OBJECTS},
        {"features": [{"name": "text"}], "rows": [{"row": x} for x in OBJECTS]},
        {"text": TEXTS, "label": [label for _, label in ROWS], "version": 2},
        {"columns": ["text", "label"], "index": list(range(8)), "data": ROWS},
        dict(enumerate(OBJECTS)),
    ],
)
def test_the_rows_of_a_json_document(read, document, indent):
    assert read(json.dumps(document, indent=indent) + "\n\n", "a.json") == ROWS


def test_a_document_may_open_its_list_on_its_first_line(read):
    content = '{"rows": [\n' + ",\n".join(map(json.dumps, OBJECTS)) + "\n]}"
    assert read(content, "a.json") == ROWS


def test_one_row_keeps_its_lists_and_two_lists_of_rows_are_refused(read):
    for row in {"text": "a b", "replies": OBJECTS}, {"review": "a b", "tags": [{"name": "c"}]}:
        assert read(json.dumps(row), "a.json", labelled=False) == ["a b"]
    with pytest.raises(UserError, match="rows under 'train', 'test'"):
        read(json.dumps({"train": OBJECTS, "test": OBJECTS[:2]}), "a.json")


@pytest.mark.parametrize(
    "content",
    [
        "[\n" + '{"text": "good"},\n' * 2000 + '"last"]',
        json.dumps({"rows": [{"text": "good"}] * 2000}),
        json.dumps(["good " * 2000] * 20, indent=1),
        '{"text": "good"}\n' + json.dumps({"text": "good", "seen": [{}] * 2000}),
    ],
    ids=["array", "one line", "long texts", "JSON Lines"],
)
def test_json_that_is_too_large_to_read_whole_is_refused(read, monkeypatch, content):
    monkeypatch.setattr(json_documents, "_MAX_VALUES", 1000)
    monkeypatch.setattr(json_documents, "LONGEST_LINE", 100_000)
    with pytest.raises(UserError, match=r"JSON that is read whole .* save it as JSON Lines"):
        read(gzip.compress(content.encode()), "a.json.gz", labelled=False)


@pytest.mark.parametrize("cell", ["a" * 600_000, "a</t></r><r><t>" * 40_000], ids=["plain", "rich"])
def test_a_cell_over_the_limit_is_refused_before_the_workbook_is_parsed(read, monkeypatch, cell):
    book, saved, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["HERE"])
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"HERE", cell.encode()))
    monkeypatch.setattr(tables, "LONGEST_LINE", 100_000)
    monkeypatch.setattr(openpyxl, "load_workbook", None)
    with pytest.raises(UserError, match=r"a\.xlsx: a text is over the limit"):
        read(file.getvalue(), "a.xlsx", labelled=False)


def test_a_cell_over_the_limit_is_refused_before_parquet_is_unpacked(read, monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a" * 2000]}), file := io.BytesIO())
    monkeypatch.setattr(tables, "LONGEST_LINE", 1000)
    with pytest.raises(UserError, match="a text is over the limit"):
        read(file.getvalue(), "a.parquet", labelled=False)


def test_reading_ahead_and_joining_lines_stop_at_a_size(monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_LINE", 1000)
    numbered = enumerate(["a" * 400] * 99)
    head, _ = reading.Reading("a", reading.ReadOptions(), labelled=False).peek(numbered)
    assert len(head) == 3
    assert len(sources.joined(numbered, 1000)) == 1202
