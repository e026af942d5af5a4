"""Target labels, several labels to a text, ratings and trust, through the command."""

import contextlib
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from sklearn import metrics

from lengthxfer.cli import main
from tests import toys

TRAIN = "train --config.model.vectors=random --overwrite --out model"
TEXTS, SETS = toys.tagged(90)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with short.csv, tags.csv and a `model` of the first, which is trained only once."""
    folder = tmp_path_factory.mktemp("decisions")
    texts, labels = toys.raw_reviews(90)
    with contextlib.chdir(folder):
        toys.write_table(Path("short.csv"), text=texts, label=labels)
        toys.write_table(Path("tags.csv"), text=TEXTS, tags=["|".join(each) for each in SETS])
        assert main(f"{TRAIN} short.csv".split()) == 0
    return folder


@pytest.fixture
def run(files, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))

    def run(command, status=0):
        assert main(command.split()) == status, capfd.readouterr().err
        out, run.errors = capfd.readouterr()
        return out

    return run


def parse(lines):
    return [json.loads(line) for line in lines.splitlines()]


def rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_train_says_what_it_knows_about_the_other_length(run):
    assert "another length is unknown" in run(f"{TRAIN} short.csv")
    texts, labels = toys.raw_reviews(20, sentences=6, seed=1)
    toys.write_table(Path("long.csv"), review=texts, sentiment=labels)
    printed = run(f"{TRAIN} short.csv --text-column text --target-labeled long.csv")
    assert "20 labelled target texts: 1.000 (95% interval 0.839 to 1.000)" in printed
    assert "unknown" not in printed
    run(f"{TRAIN} short.csv --target-labeled short.csv")
    assert "90 of the labelled target texts are training texts too" in run.errors


def test_every_way_to_save_several_labels_gives_the_same_model(run):
    lists = pandas.DataFrame({"text": TEXTS, "labels": SETS})
    lists.to_json("a.jsonl", orient="records", lines=True)
    lists.to_parquet("a.parquet")
    lists.to_csv("written.csv", index=False)
    for name, separator in ("commas.csv", ", "), ("semicolons.csv", ";"), ("spaces.csv", " "):
        toys.write_table(Path(name), text=TEXTS, labels=[separator.join(x) for x in SETS])
    lines = (
        "".join(f"__label__{x} " for x in each) + text
        for text, each in zip(TEXTS, SETS, strict=True)
    )
    Path("a.txt").write_text("\n".join(lines))
    run(f"{TRAIN} tags.csv --multi-label")
    expected = Path("model/weights.safetensors").read_bytes()
    for name in "a.jsonl", "a.parquet", "written.csv", "commas.csv", "semicolons.csv", "a.txt":
        run(f"{TRAIN} {name} --multi-label")
        assert Path("model/weights.safetensors").read_bytes() == expected, name
    assert "needs --label-separator" in run(f"{TRAIN} spaces.csv --multi-label")
    assert main([*TRAIN.split(), "spaces.csv", "--multi-label", "--label-separator", " "]) == 0
    assert Path("model/weights.safetensors").read_bytes() == expected


def test_several_labels_are_predicted_scored_and_explained(run):
    run(f"{TRAIN} tags.csv --multi-label")
    true = SETS[:60] + SETS[:30]
    toys.write_table(Path("test.csv"), text=TEXTS, tags=[",".join(each) for each in true])
    answers = parse(run("predict model test.csv"))
    assert [sorted(each["labels"]) for each in answers] == SETS
    scores = json.loads(run("evaluate model test.csv --json --plot a.png --mistakes wrong.csv"))
    matrices = [[[x in each for x in scores["classes"]] for each in y] for y in (true, SETS)]
    for average in "micro", "macro":
        assert scores[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(*matrices, average=average)
        )
    assert len(rows("wrong.csv")) == round(90 * (1 - scores["accuracy"])) > 0
    assert "Micro F1" in run("evaluate model test.csv")
    run("predict model test.csv --out out.csv")
    assert [row["labels"] for row in rows("out.csv")] == ["|".join(x["labels"]) for x in answers]
    run("explain model test.csv --html page.html")
    none = next(x for x in answers if not x["labels"])
    sureness = np.prod([1 - x for x in none["probabilities"].values()])
    assert f"{none['id']}</bdi>: no label {sureness:.0%}" in Path("page.html").read_text("utf-8")


def test_ratings_are_declared_and_answers_carry_the_expected_one(run):
    texts, stars = toys.raw_reviews(90, labels=("1", "2.5", "10"))
    toys.write_table(Path("stars.csv"), text=texts, stars=stars)
    assert "on a scale (as given)" in run(f"{TRAIN} stars.csv --ordinal")
    scores = json.loads(Path("model/model.json").read_bytes())["about"]["validation"]
    assert scores["tfidf"]["rmse"] == 0
    assert scores["model"]["rmse"] < scores["constant"]["rmse"] / 4
    assert scores["constant"]["rmse"] == pytest.approx(np.sqrt((1.5**2 + 9**2) / 3))
    answers = parse(run("predict model stars.csv"))
    expected = [np.dot([1, 2.5, 10], list(x["probabilities"].values())) for x in answers]
    np.testing.assert_allclose([x["expected_rating"] for x in answers], expected, atol=1e-6)
    rmse = metrics.root_mean_squared_error(list(map(float, stars)), expected)
    assert json.loads(run("evaluate model stars.csv --json"))["rmse"] == pytest.approx(
        rmse, abs=1e-6
    )


def test_it_abstains_lists_what_to_label_and_finds_wrong_labels(run, monkeypatch):
    texts, labels = toys.raw_reviews(30, seed=1)
    labels[4], texts[7], texts[9] = "bad", "=asdf qwer", ""
    toys.write_table(Path("test.csv"), text=texts, label=labels)
    answers = parse(run("predict model test.csv --min-confidence 0.6"))
    unsure = [x["id"] for x in answers if max(x["probabilities"].values()) < 0.6]
    assert [x["id"] for x in answers if x["label"] is None and x["abstained"]] == unsure
    assert {8, 10} <= set(unsure)
    monkeypatch.setattr("lengthxfer.commands.inputs.TEXTS_AT_ONCE", 4)
    listed = parse(run("predict model test.csv --least-sure 3"))
    by_sureness = sorted(answers, key=lambda each: max(each["probabilities"].values()))
    assert [x["id"] for x in listed] == [x["id"] for x in by_sureness if "blank" not in x][:3]
    run("predict model test.csv --least-sure 1 --out next.csv")
    assert rows("next.csv")[0]["text"] == "'=asdf qwer"

    scores = json.loads(run("evaluate model test.csv --json --mistakes wrong.jsonl"))
    first = parse(Path("wrong.jsonl").read_text("utf-8"))[0]
    assert [first[x] for x in ("id", "label", "true_label", "text")] == [
        5,
        "so-so",
        "bad",
        texts[4],
    ]
    assert all(low <= scores[x] <= high for x, (low, high) in scores["intervals"].items())
    assert sum(each["texts"] for each in scores["reliability"]) == 30
    (cut,) = (each for each in scores["coverage"] if each["min_confidence"] == 0.6)
    assert (cut["texts"], cut["accuracy"]) == pytest.approx(
        (30 - len(unsure), 1 - 1 / cut["texts"])
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} short.csv --ordinal", "ordinal labels must be numbers"),
        (f"{TRAIN} tags.csv --label-separator ,", "needs --multi-label"),
        (f"{TRAIN} tags.csv --multi-label --ordinal", "can't be ordinal"),
        (
            f"{TRAIN} tags.csv --multi-label --config.model.name=cnn",
            "cnn can't train on multi-label",
        ),
        (f"{TRAIN} mixed.csv --multi-label", "line 3: labels may be separated by any of"),
        (f"{TRAIN} short.csv --target-labeled mixed.csv", "no training text has"),
        (f"{TRAIN} bits.csv --multi-label", "line 2: the labels are a row of 0 and 1"),
        (f"{TRAIN} short.csv --target-labeled none.csv", "no file or folder"),
        ("predict model short.csv --min-confidence 80", "must be from 0 to 1"),
        ("predict model short.csv --least-sure 0", "must be above 0"),
        ("evaluate model short.csv --mistakes short.csv", "is also an input"),
        ("evaluate model short.csv --mistakes a.xls", "can't write a .xls"),
        ("export model --format huggingface --out new", "has model.name=ensemble"),
        ("export model --format onnx --out gs://bucket/new", "name a new local folder"),
        ("evaluate model short.csv --mistakes a.png --plot ./a.png", "a file of its own"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, command, message):
    Path("mixed.csv").write_text('text,label\none two,"a,b"\nthree four,a|b\n')
    Path("bits.csv").write_text('text,label\none two,"[0, 1, 0]"\n')
    before = toys.files_in(Path())
    run(command, status=1)
    assert message in run.errors.splitlines()[-1]
    assert toys.files_in(Path()) == before
