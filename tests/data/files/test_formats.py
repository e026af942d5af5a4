"""However a table was saved, it gives the records of the clean file."""

import csv
import gzip
import io
import json
import re
import unicodedata
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError

ENGLISH = [
    ("A fine café, truly; it\u2019s good", "1"),
    ('The 5" screen is "great"', "2"),
    ("NA", "1"),
    ("1+1 is all | it does", "2"),
]
KOREAN = [("정말 재미있는 영화, 또 보고 싶다", "좋음"), ("지루하고 뻔하다 ㅠㅠ", "나쁨")]
BROKEN = [('First line, and\n\n"second"\tline', "1"), ('"Quoted"', "2"), ("Plain", "1")]


def table(rows, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **({"lineterminator": "\n"} | dialect)).writerows([header, *rows])
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(metadata=None, **columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), file)
    return file.getvalue()


def json_lines(rows):
    return "".join(json.dumps({"Text": text, "label": label}) + "\n" for text, label in rows)


FORMATS = {
    "a.csv": table,
    "semicolons.csv": lambda rows: table(rows, delimiter=";"),
    "bars.csv": lambda rows: table(rows, delimiter="|"),
    "declared.csv": lambda rows: "sep=^\n" + table(rows, delimiter="^"),
    "a.tsv": lambda rows: table(rows, delimiter="\t"),
    "quoted.tsv": lambda rows: table(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
    "excel.txt": lambda rows: table(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf.csv": lambda rows: table(rows).replace("\n", "\r\n"),
    "cr.csv": lambda rows: table(rows).replace("\n", "\r"),
    "bom.csv": lambda rows: table(rows).encode("utf-8-sig"),
    "unmarked.csv": lambda rows: table(rows).encode("utf-16-be"),
    "wide.csv": lambda rows: table(rows).encode("utf-32"),
    "unended.csv": lambda rows: table(rows).rstrip("\n"),
    "title.csv": lambda rows: "Reviews\nExported on:,Monday\n,\n\n" + table(rows),
    "title_semicolons.csv": lambda rows: "Reviews, all of them\n" + table(rows, delimiter=";"),
    "blank_rows.csv": lambda rows: table([rows[0], (), ("", " "), *rows[1:], ()]),
    "joined.csv": lambda rows: table(rows[:1]) + "\ufeff" + table(rows[1:]),
    "names.csv": lambda rows: table(rows, (" Review Text ", "SENTIMENT")),
    "swapped.csv": lambda rows: table([(7, b, a, "") for a, b in rows], ("", "label", "text", "")),
    "a.csv.gz": lambda rows: gzip.compress(table(rows).encode()),
    "a.jsonl": json_lines,
    "no_suffix": json_lines,
    "array.json": lambda rows: json.dumps([{"text": a, "label": [b]} for a, b in rows], indent=1),
    "a.xlsx": lambda rows: workbook(A=[["Title"], [], ["text", "label"], *rows], B=[["notes"]]),
    "a.xlsx.gz": lambda rows: gzip.compress(workbook(A=[["text", "label"], *rows])),
    "part-0": lambda rows: parquet(text=[a for a, _ in rows], label=[b for _, b in rows]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_form_gives_the_same_records(read, name):
    for rows in ENGLISH, KOREAN, BROKEN:
        assert read(FORMATS[name](rows), name) == rows


def test_line_formats(read):
    assert read("".join(f"__label__{b} {a}\n\n" for a, b in ENGLISH), "a.txt") == ENGLISH
    dat = "good film .\t\t5\t\t1\r\nbad\t\t2.0\t\t0\r\n"
    assert read(dat, "a.dat") == [("good film .", "1"), ("bad", "0")]
    assert [x for _, x in read(dat, "a.dat", label_column="Rating")] == ["5", "2"]
    lines = ["text", "", '"Good, review', "a\u2028b\x85c\x0cd\re", "Fine, thanks", ""]
    assert read("\n".join(lines) + "\n", "a.txt", labelled=False) == lines


@pytest.mark.parametrize(("rows", "encoding"), [(KOREAN, "cp949"), (ENGLISH, "cp1252")])
def test_legacy_encodings_are_detected_however_late_they_show(read, rows, encoding):
    rows = [("plain " * 1000, "1")] * 50 + rows
    assert read(table(rows).encode(encoding)) == rows
    assert f"encoding {encoding}" in read.account


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("这部电影非常好看我很喜欢这个故事", "gb18030"),
        ("この映画はとても面白かったです", "cp932"),
        ("Очень хороший фильм", "cp1251"),
        ("Była to wspaniała książka", "cp1250"),
        ("Un café très réussi", "mac_roman"),
    ],
)
def test_other_encodings_are_detected_and_named(read, text, encoding):
    content = table([("plain", "a"), (text, "b")]).encode(encoding)
    assert read(content)[1] == (text, "b")
    assert "unless you pass --encoding" in read.account


def test_a_wrong_encoding_is_refused_at_its_line(read):
    content = table([("plain", "a")] * 5000).encode() + "café,1\n".encode("cp1252")
    with pytest.raises(UserError, match=r"line 5002: not valid utf-8.*--encoding"):
        read(content, encoding="utf-8")


def test_a_label_has_one_spelling(read):
    labels = [
        "1",
        "1.0",
        " 1 ",
        "1,0",
        "01",
        "1.5",
        "very  good",
        unicodedata.normalize("NFD", "좋음"),
    ]
    found = [x for _, x in read(table([("t", x) for x in labels]))]
    assert found == ["1", "1", "1", "1", "01", "1.5", "very good", "좋음"]
    assert read('{"text": 7, "label": 1.0}\n{"TEXT": null, "label": 0}', "a.jsonl") == (
        [("7", "1"), ("", "0")]
    )


def test_stray_quotes_in_tsv_are_text(read):
    texts = ['"Opens only', "between", 'closes only"', '"Both" and more', '"Wow"', '"Last']
    assert read("text\tlabel\n" + "".join(f"{x}\ta\n" for x in texts), "a.tsv") == (
        [(text, "a") for text in texts]
    )


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('"Wow" she said', '"Wow" she said'),
        ('"It is "fine" now, really"', 'It is "fine" now, really'),
        (r'"It is \"fine\""', 'It is "fine"'),
        ('"Good, really" ', "Good, really"),
        ('"Good, really\nnice, too"', "Good, really\nnice, too"),
        ('"Costs 1,000\nor so, sadly"', "Costs 1,000\nor so, sadly"),
    ],
)
def test_sloppy_quotes_in_csv_keep_their_row(read, line, text):
    assert read(f"text,label\n{line},1\nnext,2\n") == [(text, "1"), ("next", "2")]
    assert read(f"1,{line}\n2,The next long day\n", labelled=False, header="none")[0] == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nok,a\n"Opens,b\nnext,a\n', "line 3: a cell opens a quote"),
        ("a.csv", 'text,label\n"Opens,b\n"next, one",a\n', "line 2: a cell opens a quote"),
        ("a.csv", "text,label\na,\"['x' 'y']\"\n", "line 2: multi-label"),
        ("a.csv", 'text,label\na,"[x, y]"\n', "line 2: multi-label"),
        ("a.jsonl", '{"text": "a", "cats": {"x": 1, "y": 1}}', "line 1: multi-label"),
        ("a.csv", "post,title,label\na.html,A fine long day,x\n", "the text; pass --text-column"),
        ("a.csv", "text,label\nok,a\ngood, really,b\n", "line 3: 3 cells in a table of 2"),
        ("a.csv", "review,comment,label\na,b,c\n", "line 1: .*the text; pass --text-column"),
        ("a.csv", "text,Text,label\na,b,c\n", "line 1: .*the text; pass --text-column"),
        ("a.csv", "text,rating,sentiment\na,1,c\n", "the label; pass --label-column.*'rating'"),
        ("a.csv", "text\nsome words\n", "the label; pass --label-column"),
        ("a.txt", "one text\nanother\n", "with no labels"),
        ("a.txt", "__label__a ok\n__label__a __label__b ok\n", "line 2: .*multi-label"),
        ("a.jsonl", '{"text": "a", "label": ["x", "y"]}', "line 1: .*multi-label"),
        ("a.jsonl", '{"text": "a", "label": 1}\n\n{"text": ', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": ["a"], "label": 1}', "line 1: the text is a list"),
        ("a.dat", "a\t\t1\t\t0\nb\t\t1\n", "line 2: expected a text"),
        ("a.csv", b"\xd0\xcf\x11\xe0" + bytes(600), "not text; save it as CSV"),
        ("a.csv", gzip.compress(b"text,label\n", mtime=0x6B3742DB), "not text; .*NAME.gz"),
        ("a.csv.gz", gzip.compress(b"text,label\n" * 50)[:-9], "damaged or incomplete"),
        ("a.xlsx", b"PK\x03\x04 cut short", "damaged, or is not an xlsx"),
        ("a.parquet", b"PAR1 cut short", "damaged, or is not a Parquet"),
        ("a.xlsx", workbook(A=[["text", "label"]], B=[["text", "label"]]), "--sheet.*'A', 'B'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_is_refused_by_file_and_line(read, name, content, message):
    with pytest.raises(UserError, match=rf"{name}.*{message}"):
        read(content, name)


def test_flags_settle_columns_and_sheets(read):
    content = "review,comment,a,b\nx,y,1,2\n"
    assert read(content, text_column="Comment", label_column="4") == [("y", "2")]
    with pytest.raises(UserError, match="no column is named 'txt'"):
        read(content, text_column="txt")
    book = workbook(A=[["text", "label"], ["a", 1]], B=[["text", "label"], ["b", 2.0]])
    assert read(book, "a.xlsx", sheet="b") == [("b", "2")]


def test_unfamiliar_and_missing_headers_lose_no_row(read):
    rows = [(f"the text of row {i}, at length", "ab"[i % 2]) for i in range(9)]
    assert read(table(rows, ("Kommentar", "Urteil"), delimiter=";"), header="1") == rows
    assert read(table(rows[1:], rows[0])) == rows
    assert read("".join(f"{b}\t{a}\n" for a, b in rows), "a.txt") == rows
    with pytest.raises(UserError, match="whether 'Kommentar' is a header"):
        read("Kommentar\ngut\n", labelled=False)
    assert read("Kommentar\ngut\n", labelled=False, text_column="kommentar") == ["gut"]
    assert read("schlecht\ngut\n", labelled=False, text_column="1") == ["schlecht", "gut"]


def test_ids_blanks_and_the_account(read):
    records = read("My export\nReview ID,text\n007,\n\n8,fine\n", labelled=False, whole=True)
    assert [(x.id, x.text) for x in records] == [("007", ""), ("8", "fine")]
    assert "2 rows read, 2 skipped" in read.account
    assert "above the header (line 1)" in read.account
    one_column = read('text\ngood, really\n\n"a, b"\n""\nlast\n\n', labelled=False, whole=True)
    assert [x.text for x in one_column] == ["good, really", "", "a, b", "", "last"]
    assert [x.id for x in one_column] == [1, 2, 3, 4, 5]
    assert read("text,label\na,\nb,x\n") == [("b", "x")]
    assert "skipped 1: no label (line 2)" in read.account


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_a_very_long_first_field_is_read_whole(read, name):
    rows = [("긴 글, 이다.\n" * 60_000, "a"), ("short", "b")]
    assert read(FORMATS[name](rows), name) == rows


def test_a_text_over_the_limit_is_refused(read):
    with pytest.raises(UserError, match="line 2: a text is over the limit of 20,000,000"):
        read("ok\n" + "x" * 20_000_001, "a.txt", labelled=False)


def test_a_folder_per_class(tmp_path):
    files = {
        "good/10.txt": "Two\r\nlines\r\n".encode("utf-16"),
        "good/2.txt.gz": gzip.compress(b"zipped"),
        "나쁨/deep/a": KOREAN[1][0].encode("cp949"),
        "good/.DS_Store": b"\0",
        "good/photo.png": b"\0",
        "README.md": b"about",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "good/loop").symlink_to(tmp_path)
    file = RecordFile(str(tmp_path), ReadOptions(), labelled=True)
    assert [record[:3] for record in file] == [
        ("good/2.txt.gz", "zipped", "good"),
        ("good/10.txt", "Two\nlines", "good"),
        ("나쁨/deep/a", KOREAN[1][0], "나쁨"),
    ]
    assert "no label (file README.md)" in file.reading.summary()[1]
    assert "not a text file (file good/photo.png)" in file.reading.summary()[2]


def test_each_file_of_a_folder_has_its_own_encoding(tmp_path):
    texts = ["평점 왜 이래", *(text for text, _ in KOREAN)]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text, "cp949")
    (tmp_path / "8.txt").write_text("새로 저장", "utf-8")
    (tmp_path / "9.webp").write_bytes(b"RIFF" + bytes(range(256)))
    file = RecordFile(str(tmp_path), ReadOptions(), labelled=False)
    assert [record.text for record in file] == [*texts, "새로 저장"]
    assert "not a text file (file 9.webp)" in file.reading.summary()[1]


def test_a_first_row_of_a_rare_class_is_not_taken_for_a_header(read):
    rows = [(f"the food was dish {i}", "neg" if i else "pos") for i in range(6)]
    with pytest.raises(UserError, match="is a header; pass --header 1 or --header none"):
        read(table(rows[1:], rows[0]))
    assert read(table(rows[1:], rows[0]), text_column="1") == rows
    assert read(table(rows[1:], rows[0]), header="none") == rows
    assert read(table(rows[1:], rows[0]), header="1") == rows[1:]


@pytest.mark.parametrize(
    "content",
    [
        "id,text,label\n1,Good food, but slow,\n",
        "text,label,,\nGood, but slow,1,,\n",
    ],
)
def test_an_unquoted_comma_never_cuts_a_text(read, content):
    with pytest.raises(UserError, match=r"line 2: .*quote a text"):
        read(content, labelled=False)


def test_prose_is_not_split_at_its_commas(read):
    lines = ["The food was good, really", "Great, I will come back", "It was cold, sadly"]
    assert read("\n".join(lines), labelled=False) == lines
    lines.insert(2, "Content, score, acting: all superb")
    assert read("\n".join(lines), "a.txt", labelled=False) == lines


def test_cells_that_look_like_rows(read):
    rows = [("It cost $1,200\nNot worth it, sadly", "1"), ("last", "5")]
    assert read(table(rows)) == rows
    assert "span several lines, first at line 2" in read.account
    assert read('text\n"Great film\nok\n', "a.tsv", labelled=False) == ['"Great film', "ok"]
    assert read('text,label\r\n"a\rb\rc\rd\re",1\r\n') == [("a b c d e", "1")]


def test_ids_and_keys_that_need_a_second_look(read):
    content = "user_id,review_id,text\nu,a,good\nu,b,bad\n"
    assert [x.id for x in read(content, labelled=False, whole=True)] == ["a", "b"]
    assert read("Review\ngood\n", "no_suffix", labelled=False) == ["good"]
    late = '{"text": "a"}\n' * 300 + '{"text": "b", "label": 1}\n'
    assert read(late, "a.jsonl", label_column="label") == [("b", "1")]
    with pytest.raises(UserError, match="no columns or keys"):
        read("{}", "a.jsonl")


def test_strict_csv_trusts_the_quotes_of_tsv(read):
    content = 'text\tlabel\n"a\tb\nc"\t1\n'
    assert read(content, "a.tsv") == [('"a', "b"), ('c"', "1")]
    assert read(content, "a.tsv", input_format="strict-csv") == [("a\tb\nc", "1")]


def test_stray_marks_around_a_label_make_no_class(read):
    labels = ["+1", "\uff11", "1E+00", "\u22121", "'good'", "good;", '["good"]', "__label__good"]
    found = [x for _, x in read(table([("t", x) for x in labels]))]
    assert found == ["1", "1", "1", "-1", "good", "good", "good", "good"]
    kept = ["[removed]", "C#", ";)", "don't know", "none", "#1", "[0, 5)"]
    assert [x for _, x in read(table([("t", x) for x in kept]))] == kept
    assert "warning" not in read.account


def test_missing_value_marks_and_totals_are_counted_and_are_no_classes(read):
    marks = ["NA", "n/a", "NaN", "NULL", "\\N", "#N/A", "#DIV/0!", "#NAME?"]
    assert read(table([("t", "1"), *(("t", x) for x in marks), ("Total", "24")])) == [("t", "1")]
    assert "9 skipped" in read.account
    assert "skipped 3: the label is a missing-value mark" in read.account
    assert "skipped 1: a row of totals (line 11)" in read.account


@pytest.mark.parametrize(
    ("label", "warning"),
    [("a|b", "multi-label"), ("a b", "multi-label"), ("?", "no label")],
)
def test_a_doubtful_class_draws_a_warning(read, label, warning):
    assert len(read(table([("t", "a"), ("t", "b"), ("t", label)]))) == 3
    assert warning in read.account.partition("warning: ")[2]


def test_a_formula_gives_its_stored_result_even_if_that_is_empty(read):
    formula = '=IF(C4>3,"good","")'
    saved = workbook(
        A=[["text", "label"], ["a", "bad"], *([x, formula] for x in "bcd"), [formula, 1]]
    )
    results = {"B3": "good", "B4": "", "A6": ""}  # B5 was never calculated.
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            for cell, result in results.items():
                stored = rf'<c r="{cell}" t="str">\1<v>{result}</v></c>'
                xml = re.sub(rf'<c r="{cell}">(<f>.*?</f>).*?</c>', stored, xml)
            new.writestr(name, xml)
    assert read(file.getvalue(), "a.xlsx") == [("a", "bad"), ("b", "good"), ("", "1")]
    assert "skipped 2: no label" in read.account


def test_hugging_faces_minus_one_is_no_label_but_anyone_elses_is(read):
    features = {"label": {"names": ["bad", "good"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"text": ["a", "b"], "label": [1, -1]}
    assert read(parquet(metadata, **columns), "a.parquet") == [("a", "good")]
    assert read(parquet(**columns), "a.parquet") == [("a", "1"), ("b", "-1")]


def test_a_folder_that_spark_wrote_is_one_table(tmp_path):
    for label in "bad", "good":
        (tmp_path / f"label={label}").mkdir()
        for part in "01":
            content = parquet(text=[f"{label} {part}"])
            (tmp_path / f"label={label}/part-{part}.snappy.parquet").write_bytes(content)
    (tmp_path / "_SUCCESS").touch()
    records = RecordFile(str(tmp_path), ReadOptions(), labelled=True)
    assert [x[1:3] for x in records] == [(f"{x} {n}", x) for x in ("bad", "good") for n in "01"]


def test_a_filter_takes_any_value_of_a_column_and_every_column(read):
    content = "text,split,lang\na,train,en\nb,test,en\nc,Dev,en\nd,train,de\n"
    where = ("split=train", "split=dev", "lang=en")
    records = read(content, labelled=False, whole=True, where=where)
    assert [(x.id, x.text) for x in records] == [(1, "a"), (3, "c")]
    assert "skipped 1: 'lang' is not en (line 5)" in read.account
    nested = '{"text": "a", "meta": {"ok": 1}}\n{"text": "b", "meta": {"ok": 0}}\n'
    assert read(nested, "a.jsonl", labelled=False, where=("meta.ok=1",)) == ["a"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.csv", {"where": ("split",)}, "--where takes COLUMN=VALUE"),
        ("a.csv", {"where": ("split=a",)}, "no column is named 'split'; pass --where"),
        ("a.txt", {"where": ("split=a",)}, "no labels or other columns"),
        ("a.csv", {"header": "yes"}, "--header must be none"),
        ("a.csv", {"header": "9"}, "line 9: --header finds no names"),
        ("a.csv", {"text_column": "text,title"}, "no column is named 'title'"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused(read, name, options, message):
    with pytest.raises(UserError, match=message):
        read("text\nfine\n", name, labelled=False, **options)


def test_a_row_of_column_groups_is_part_of_the_header(read):
    rows = [(f"the text of row {i}, at length", str(i % 2)) for i in range(6)]
    assert read("Details,Values\n" + table(rows, ("Kommentar", "Urteil"))) == rows
    assert "skipped 1: part of the header (line 2)" in read.account


def test_a_text_that_runs_on_into_an_unnamed_column_is_reported(read):
    records = read("text,\nGood food, but slow\nFine,\n", labelled=False, whole=True)
    assert [(x.id, x.text) for x in records] == [(2, "Fine")]
    assert "skipped 1: the text runs on into an unnamed column (line 2)" in read.account
    content = "1,A fine long day,\n2,A long bad day,\n3,Another long day,seen\n"
    assert read(content, labelled=False)[2] == "Another long day"
