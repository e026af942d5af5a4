"""Random tables, written in every dialect and encoding, read back as they were."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
PROSE = {
    "cp949": "정말 재미있는 영화였고 또 보고 싶다",
    "cp932": "この映画はとても面白かったです",
    "gb18030": "这部电影非常好看我很喜欢这个故事",
    "cp1251": "Очень хороший фильм и прекрасные актёры",
    "cp1250": "Była to wspaniała książka, którą często czytałem",
    "cp1252": "Le café était très réussi, à côté de l\u2019hôtel",
    "cp1254": "Kargo çok yavaşt\u0131, kutu ezilmişti, beğenmedim",
    **dict.fromkeys(UNICODE, "A fine café, 정말 좋다 😀"),
}
NAMES = ["id", "text", "label"]
noises = st.lists(st.text("ab ,;\t|\"'\\\n", max_size=12), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name, **options):
        (folder / name).write_bytes(content)
        return [
            x[:3] for x in RecordFile(str(folder / name), ReadOptions(**options), labelled=True)
        ]

    return read


def rows_of(texts):
    return [(f"r{i}", text, ["yes", "no"][i % 2]) for i, text in enumerate(texts)]


def test_a_tab_inside_the_first_quoted_row(read):
    content = b'"r0"\t"one\ttwo"\t"yes"\n"r1"\t"three four"\t"no"\n'
    options = {"header": "none", "id_column": "1", "text_column": "2", "label_column": "3"}
    assert read(content, "a.tsv", **options)[1] == ("r1", "three four", "no")


@settings(max_examples=400)
@given(
    noises=noises,
    order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(list(PROSE)),
    pack=st.sampled_from([bytes, gzip.compress]),
    has_header=st.booleans(),
)
def test_a_delimited_table(
    read, noises, order, separator, quoting, line_end, encoding, pack, has_header
):
    if separator == "\t":  # Quoted lines full of tabs can't be told from rows with stray quotes.
        noises = [each.replace("\t", " ") if "\n" in each else each for each in noises]
    rows = rows_of(f"{PROSE[encoding]} {each}x" for each in noises)
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([row[i] for i in order] for row in ([NAMES, *rows] if has_header else rows))
    options = {}
    if not has_header:
        options = {f"{name}_column": str(order.index(i) + 1) for i, name in enumerate(NAMES)}
        options |= {"header": "none", "separator": separator, "encoding": encoding}
    content = pack(file.getvalue().replace("\n", line_end).encode(encoding))
    assert read(content, "a.csv" if pack is bytes else "a.csv.gz", **options) == rows


@given(st.lists(st.text(), min_size=1, max_size=6), st.sampled_from(UNICODE), st.booleans())
def test_nested_json(read, texts, encoding, is_array):
    rows = rows_of(texts)
    objects = [{"id": a, "data": {"text": b}, "votes": [{"for": c}] * 2} for a, b, c in rows]
    content = json.dumps(objects, indent=1) if is_array else "\n".join(map(json.dumps, objects))
    paths = {"text_column": "data.text", "label_column": "votes.for"}
    assert read(content.encode(encoding), "a.json", **paths) == rows


@given(noises)
def test_a_workbook_and_parquet(read, noises):
    rows = rows_of(f"한{each}" for each in noises)
    book, saved, stored = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in NAMES, *rows:
        book.active.append(row)
    book.save(saved)
    pyarrow.parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), NAMES), stored)
    assert read(saved.getvalue(), "a.xlsx") == rows
    assert read(stored.getvalue(), "a.parquet") == rows
