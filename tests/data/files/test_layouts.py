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
    "first",
    [
        "Best purchase yet,superb",
        "Excellent,superb",
        "Excellent,Superb",
        "EXCELLENT,SUPERB",
        "Excellent,very_good",
        "Great content,superb",
        "love it,Superb",
        "Wow!,superb",
    ],
)
def test_a_short_first_row_of_a_rare_class_is_not_lost(read, first):
    with pytest.raises(UserError, match="pass --header 1 or --header none"):
        read(lines(first, *ROWS))
    assert read(lines(first, *ROWS), header="none") == [tuple(first.split(",")), *ROWS]


@pytest.mark.parametrize("label", ["", "NA", "5 stars"])
def test_a_first_row_with_an_odd_rating_is_not_lost(read, label):
    rows = [(text, str(i % 2) if i else label) for i, text in enumerate(TEXTS)]
    assert read(lines(*rows), labelled=False) == TEXTS


@pytest.mark.parametrize(
    "header", ["wording,verdict", "Ticket_Wording,Team", "Customer comment,Our category", "Q1,v2"]
)
def test_unfamiliar_names_are_still_a_header(read, header):
    assert read(lines(header, *ROWS)) == ROWS


@pytest.mark.parametrize("name", ["a.csv", "no_suffix"])
@pytest.mark.parametrize(
    "top",
    [
        "All that our customers wrote in May\ntext",
        "Report, May 2024\n\nReview",
        "Report\nMade on Monday\nPage 1\n\ncomment",
        "Reviews\ntext",
    ],
)
def test_a_title_above_a_lone_name_is_no_text(read, top, name):
    assert read(lines(top, *TEXTS), name, labelled=False) == TEXTS


@pytest.mark.parametrize(
    "top",
    [
        "All that our customers wrote in May\nKommentar",
        "Report\n\nKommentar",
        "Reviews\n\nKommentar",
        "Reviews\nComment",
    ],
)
def test_what_may_be_a_name_under_a_title_is_asked_about(read, top):
    line, name = len(top.splitlines()), top.splitlines()[-1]
    with pytest.raises(UserError, match=f"whether '{name}' is a header; pass --header {line} or"):
        read(lines(top, *TEXTS), labelled=False)
    assert read(lines(top, *TEXTS), labelled=False, header=str(line)) == TEXTS
    assert read(lines(top, *TEXTS), labelled=False, text_column=name) == TEXTS


@pytest.mark.parametrize("top", ["text\nComment", "text\n\nFine", "review\nFine", "post\nContent."])
def test_a_brief_first_text_is_no_name(read, top):
    assert read(lines(top, *TEXTS), labelled=False) == top.split("\n")[1:] + TEXTS


@pytest.mark.parametrize(
    ("name", "above", "rows", "below"),
    [
        ("a.csv", "```csv", ["text,label", *ROWS], "```"),
        ("a.csv", "\n~~~", ROWS, "~~~\n"),
        ("a.csv", "Here it is:\n\n```", ["text,label", *ROWS], "```\nMore, if you like?"),
        ("a.md", "Here it is:\n```csv", ["text,label", *ROWS], ""),
        ("a.txt", "```json", map(json.dumps, OBJECTS), "```"),
        ("a.json", "```json", [json.dumps(OBJECTS, indent=1)], "```"),
    ],
)
def test_a_code_fence_is_no_part_of_the_table(read, name, above, rows, below):
    assert read(lines(above, *rows, below), name) == ROWS
    assert "a code fence" in read.account


def test_the_rule_of_a_markdown_table_is_no_row(read):
    rows = (f"| {text} | {label} |" for text, label in ROWS)
    found = read(lines("```", "| Meinung | Urteil |", "| :--- | --- |", *rows, "```"), "a.md")
    assert [(text.strip(), label) for text, label in found] == ROWS


def test_a_header_in_a_fence_goes_by_its_line_or_its_row(read):
    for header in "1", "2":
        assert read(lines("```", "Meinung,Urteil", *ROWS, "```"), header=header) == ROWS


def test_a_fence_within_the_texts_is_text(read):
    text = "It fails:\n```\nx = 1\n```\nWhy?"
    table = lines("text,label", f'"{text}",bug')
    assert read(table) == read(f"````\n{table}````\n") == [(text, "bug")]
    with pytest.raises(UserError, match="several code fences"):
        read(f"```\n{table}```\n")
    assert read(text, "a.txt", labelled=False) == text.split("\n")
    assert read("```\na\n", "a.txt", labelled=False, input_format="lines") == ["```", "a"]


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


@pytest.mark.parametrize("codec", ["snappy", "lz4", "gzip", "zstd", "brotli"])
def test_one_huge_cell_among_many_shows_in_parquets_metadata(read, monkeypatch, codec):
    def packed(texts, **options):
        table, file = pyarrow.table({"text": texts}), io.BytesIO()
        pyarrow.parquet.write_table(table, file, compression=codec, **options)
        return read(file.getvalue(), "a.parquet", labelled=False)

    monkeypatch.setattr(tables, "LONGEST_LINE", 100_000)
    with pytest.raises(UserError, match="column 'text': a text is over the limit"):
        packed([*TEXTS * 9, "a" * 1_000_000])
    assert len(packed([f"{TEXTS[0]} {i}" for i in range(5000)])) == 5000
    assert len(packed(["a" * 1000] * 1000, use_dictionary=False)) == 1000


def test_reading_ahead_and_joining_lines_stop_at_a_size(monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_LINE", 1000)
    numbered = enumerate(["a" * 400] * 99)
    head, _ = reading.Reading("a", reading.ReadOptions(), labelled=False).peek(numbered)
    assert len(head) == 3
    assert len(sources.joined(numbered, 1000)) == 1202
