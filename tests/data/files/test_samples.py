"""Files that are easy to misread, each with its right outcome, and the commands of the docs."""

import re
from collections import Counter
from pathlib import Path

import pytest

from lengthxfer.data.files import RecordFile
from lengthxfer.data.read_options import ReadOptions
from lengthxfer.errors import UserError

SAMPLES = Path(__file__).parent / "samples"
DOCS = Path(__file__).parents[3] / "docs/your-texts.md"
EVEN = {"good": 6, "bad": 6}
FIRST = "The kettle boils fast and stays quiet"
SPARE = "--text-column v2 --label-column v1"
EXPORTS = {
    "label-studio.json": ("label-studio-json.json", EVEN),
    "prodigy.jsonl": ("prodigy-rejected.jsonl", {"good": 4, "bad": 4}),
    "doccano.jsonl": ("doccano-data-key.jsonl", EVEN),
    "qualtrics.csv": ("qualtrics-three-headers.csv", EVEN),
}


def read(command):
    """The texts, the count of each label, and the account, for a sample's name and flags."""
    name, _, flags = command.partition(" ")
    file = RecordFile(str(SAMPLES / name), ReadOptions.parse(flags), labelled=True)
    records = list(file.with_text())
    account = "\n".join(file.reading.summary())
    return [x.text for x in records], Counter(x.label for x in records), account


@pytest.mark.parametrize(
    ("command", "labels", "said"),
    [
        ("prodigy-rejected.jsonl", {"good": 4, "bad": 4}, "skipped 4: 'answer' is not accept"),
        ("count-column-as-text.csv", EVEN, "text from column 'post_text'"),
        ("votes-as-label.csv --label-column is_complaint", {"0": 6, "1": 6}, "0 skipped"),
        ("excel-error-label.xlsx", EVEN, "skipped 5: .*spreadsheet error"),
        ("qualtrics-three-headers.csv", EVEN, "skipped 2: part of the header"),
        ("surveymonkey-two-headers.csv --label-column 3", EVEN, "skipped 1: part of the header"),
        (
            "first-label-is-a-column-name.csv --label-column 1 --text-column 2",
            {"feedback": 6, "bug": 6},
            "no header",
        ),
        (
            "doccano-hash-labels.csv",
            {"good": 5, "bad": 5, "good#delivery": 1, "bad#delivery": 1},
            "warning: multi-label",
        ),
        ("comma-joined-labels.tsv", {"3": 5, "4": 5, "3,4": 2}, "warning: multi-label"),
        ("fullwidth-digit-label.csv", {"1": 6, "5": 6}, "0 skipped"),
        ("fasttext-comma-after-label.txt", EVEN, "fasttext"),
        ("fasttext-named-csv.csv", EVEN, "fasttext"),
        ("trailing-semicolons.csv", EVEN, "0 skipped"),
        ("one-file-per-class-folder --input-format lines", EVEN, "one text to a line"),
        ("merged-label-cells.xlsx", {"good": 1, "bad": 1}, "skipped 10: .*merged cells"),
        ("parquet-class-names.parquet", EVEN, "0 skipped"),
        (f"text-spills-into-unnamed-column.csv {SPARE}", EVEN, "skipped 1: the text runs on"),
        (f"sms-spam-spare-columns.csv {SPARE}", EVEN, "skipped 1: the text runs on"),
        ("sms-spam-spare-columns.csv", EVEN, "skipped 1: the text runs on"),
        ("spacy-cats.jsonl", EVEN, "label from column 'cats'"),
        ("argilla-nested.jsonl --text-column fields.text", EVEN, "'responses.label.value'"),
        ("label-then-space.label", EVEN, "label-first"),
        ("one-file-per-class", EVEN, "one text to a line"),
        ("pandas-default-json.json", EVEN, "0 skipped"),
        ("doccano-data-key.jsonl", EVEN, "text from column 'data'"),
    ],
)
def test_a_sample_gives_its_labels_and_says_how(command, labels, said):
    texts, found, account = read(command)
    assert FIRST in texts
    assert found == labels
    assert re.search(said, account)


@pytest.mark.parametrize(
    ("command", "count", "text"),
    [
        ("turkish-cp1254.csv", 12, "Kargo çok yavaşt\u0131, kutu ezilmişti 1"),
        ("cp1251-header.csv", 12, "Сломалось на второй день 1"),
        ("backslash-quotes.csv", 12, 'They call it "premium", but it leaks'),
        ("subject-and-body.csv --text-column Subject,Description", 12, f"Order 1\n\n{FIRST}"),
        ("at-separator.txt --separator @", 12, f"{FIRST} ."),
        ("split-column-as-label.csv --label-column intent_name", 240, f"{FIRST} 0"),
    ],
)
def test_a_sample_keeps_its_texts_whole(command, count, text):
    texts, _, _ = read(command)
    assert len(texts) == count
    assert text in texts


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("votes-as-label.csv", "pass --label-column .*'is_complaint'"),
        ("split-column-as-label.csv", "pass --label-column .*'intent_name'"),
        ("list-in-a-cell.csv", "line 6: multi-label"),
        ("label-studio-choices-cell.csv", "line 4: multi-label"),
        ("label-studio-json.json --text-column data --label-column annotations", "nested JSON"),
        ("at-separator.txt", "pass --separator"),
        ("zipped-export.zip", "unzip it"),
    ],
)
def test_a_sample_is_refused_with_the_cause(command, message):
    with pytest.raises(UserError, match=message):
        read(command)


def test_one_file_in_each_class_folder_draws_a_hint():
    texts, _, account = read("one-file-per-class-folder")
    assert len(texts) == 2
    assert "each file is one text; for one to a line, pass --input-format lines" in account


@pytest.mark.parametrize("export", EXPORTS)
def test_the_documented_commands_read_the_exports(export):
    (flags,) = re.findall(rf"lengthxfer train {export} --out model (.*)", DOCS.read_text("utf-8"))
    sample, labels = EXPORTS[export]
    texts, found, _ = read(f"{sample} {flags}")
    assert (texts[0], found) == (FIRST, labels)
