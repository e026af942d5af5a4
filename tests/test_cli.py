"""The four commands, as a user runs them."""

import contextlib
import csv
import errno
import html.parser
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import lengthxfer
from lengthxfer.cli import main
from lengthxfer.fitting import own_texts
from lengthxfer.training.logs import TrainingLog
from tests import toys

COMMAND = [sys.executable, "-m", "lengthxfer.cli"]
SETTINGS = toys.flags(base=toys.OWN_SETTINGS)[1:]
TEXTS, LABELS = toys.raw_reviews(120)
LONG_TEXTS, LONG_LABELS = toys.raw_reviews(12, sentences=6, seed=1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model's folder, and what training printed."""
    folder = tmp_path_factory.mktemp("trained")
    short = toys.write_table(folder / "a.csv", text=[*TEXTS, " ", "x"], label=[*LABELS, "bad", ""])
    (folder / "long.txt").write_text("\n".join(LONG_TEXTS), "utf-8")
    arguments = [short, "--unlabeled", f"{folder}/long.txt", "--out", f"{folder}/model"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["train", *arguments, *SETTINGS]) == 0
    return str(folder / "model"), printed.getvalue()


@pytest.fixture
def run(trained, capfd, tmp_path, monkeypatch):
    """Runs a command in a fresh folder that has the model as `model`, and returns its output."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0], "model")
    toys.write_table(Path("short.csv"), text=TEXTS, label=LABELS)

    def run(command, *more, status=0):
        assert main([*command.split(), *more]) == status, capfd.readouterr().err
        out, run.errors = capfd.readouterr()
        return out

    return run


def parse(lines):
    return [json.loads(line) for line in lines.splitlines()]


def probabilities(rows):
    return np.array([list(row["probabilities"].values()) for row in rows])


def test_train_says_what_it_read_chose_and_scored(trained):
    lines = [" ".join(line.split()) for line in trained[1].splitlines()]
    expected = [
        "122 rows read, 2 skipped",
        "skipped 1: blank text (line 122)",
        "skipped 1: no label (line 123)",
        "12 rows read",
        "좋음 40",
        "Labelled texts: 5 words and 1.0 sentences",
        "Unlabelled texts: 30 words and 6.0 sentences",
        "Direction: short_to_long",
        "Language: multilingual",
        "letranets 1.000",
        "constant answer 0.333",
        "TF-IDF 1.000",
    ]
    places = [next(i for i, line in enumerate(lines) if each in line) for each in expected]
    assert places == sorted(places)


def test_predict_gives_one_answer_for_each_record_in_order(run):
    texts = [LONG_TEXTS[0], "", "Awful", "two\nlines, awful", " \u200b", LONG_TEXTS[2]]
    ids = ["007", "b", "b", "", "\u2028", "끝"]
    toys.write_table(Path("in.csv"), id=ids, text=texts)
    rows = parse(run("predict model in.csv"))
    assert [row["id"] for row in rows] == ids
    assert [row.get("blank", False) for row in rows] == [False, True, False, False, True, False]
    assert [rows[index]["label"] for index in (0, 2, 5)] == ["bad", "bad", "좋음"]
    assert all(
        row["label"] == max(row["probabilities"], key=row["probabilities"].get) for row in rows
    )
    np.testing.assert_allclose(probabilities(rows).sum(axis=1), 1, atol=1e-6)
    assert "blank texts, given the commonest training class: 2" in run.errors


def test_the_estimator_trains_the_commands_model_whatever_the_order_of_rows(run):
    Path("in.txt").write_text("\r\n".join(LONG_TEXTS), "utf-8")
    expected = probabilities(parse(run("predict model in.txt")))
    estimator = lengthxfer.LengthTransferClassifier(config=toys.OWN_SETTINGS)
    with pytest.warns(UserWarning, match="calibration was skipped"):
        estimator.fit(TEXTS[::-1], LABELS[::-1], unlabeled=LONG_TEXTS)
    decomposed = [f" {unicodedata.normalize('NFD', text)}\n" for text in LONG_TEXTS]
    for each in estimator, lengthxfer.load("model"):
        np.testing.assert_allclose(each.predict_proba(decomposed), expected, atol=1e-6)
        assert each.predict(LONG_TEXTS).tolist() == LONG_LABELS


def test_a_pipe_gets_each_answer_before_the_next_text_without_loading_what_trains(run):
    Path("in.txt").write_text("\n".join(LONG_TEXTS[:3]), "utf-8")
    expected = parse(run("predict model in.txt"))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "predict", "model"]
    with (
        Path("imports").open("w") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=toys.environment() | locale,
        ) as process,
    ):
        rows = []
        for text in LONG_TEXTS[:3]:
            process.stdin.write(f"{text}\n".encode())
            process.stdin.flush()
            rows.append(json.loads(process.stdout.readline()))
    assert process.returncode == 0
    assert [row["id"] for row in rows] == [1, 2, 3]
    np.testing.assert_allclose(probabilities(rows), probabilities(expected), atol=1e-6)
    imported = {line.split("|")[-1].strip() for line in Path("imports").read_text().splitlines()}
    assert "flax" in imported
    assert not imported & {"tensorflow_datasets", "sklearn", "orbax", "huggingface_hub"}


def test_a_closed_pipe_costs_no_file_in_silence(run):
    def into_a_closed_pipe(command):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer, "wb") as pipe:
            options = {"stdout": pipe, "stderr": subprocess.PIPE, "env": toys.environment()}
            ended = subprocess.run([*COMMAND, *command.split()], check=False, text=True, **options)
        assert ended.returncode == 141
        return ended.stderr

    into_a_closed_pipe("evaluate model short.csv --mistakes mistakes.csv")
    assert Path("mistakes.csv").exists()
    assert "a.html was not written" in into_a_closed_pipe("explain model short.csv --html a.html")
    assert not Path("a.html").exists()


def test_a_table_in_a_pipe_reads_as_its_file_does(run):
    reader, writer = os.pipe()
    os.write(writer, "번호;리뷰\r\n7;정말 훌륭하다\r\n".encode("cp949"))
    os.close(writer)
    (row,) = parse(run(f"predict model /dev/fd/{reader}"))
    os.close(reader)
    assert (row["id"], row["label"]) == ("7", "좋음")


def test_csv_output_holds_no_formula_and_a_failure_keeps_the_old_file(run):
    toys.write_table(Path("in.csv"), id=["=1+1", "-5", "@x"], text=["awful", "", "passable"])
    assert run("predict model --out out.csv in.csv") == ""
    before = Path("out.csv").read_text("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(before))
    assert header == ["id", "label", "p_bad", "p_so-so", "p_좋음", "blank"]
    assert [(row[0], row[-1]) for row in rows] == [
        ("'=1+1", "false"),
        ("-5", "true"),
        ("'@x", "false"),
    ]
    Path("in.csv").write_text('text\nfine\n"never closed\n')
    run("predict model in.csv --out out.csv", status=1)
    assert Path("out.csv").read_text("utf-8-sig") == before
    assert not list(Path().glob(".*"))


def test_evaluate_agrees_with_scikit_learn(run):
    texts, true = LONG_TEXTS + TEXTS[:9], LONG_LABELS + LABELS[1:10]
    toys.write_table(Path("test.csv"), text=texts, label=[label.upper() for label in true])
    answers = [row["label"] for row in parse(run("predict model test.csv"))]
    scores = json.loads(run("evaluate model test.csv --json --plot lengths.png"))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, answers))
    assert scores["confusion_matrix"] == metrics.confusion_matrix(true, answers).tolist()
    ours = [list(each.values()) for each in scores["per_class"].values()]
    np.testing.assert_allclose(
        np.transpose(ours), metrics.precision_recall_fscore_support(true, answers)
    )
    assert [list(band.values()) for band in scores["by_length"]] == [[1, 10, 9, 0], [21, 40, 12, 1]]
    assert "rmse" not in scores
    assert Path("lengths.png").read_bytes().startswith(b"\x89PNG")
    assert "Accuracy 0.571 on 21 texts" in run("evaluate model test.csv")


def test_explain_gives_offsets_and_a_page_in_which_text_stays_text(run):
    attack = '<script>alert(1)</script> "><img src=x> & awful.'
    text = unicodedata.normalize("NFD", f"  정말 훌륭하다.\n{attack}")
    toys.write_table(Path("in.csv"), id=["<b>", "blank"], text=[text, ""])
    first, blank = parse(run("explain model in.csv --html page.html"))
    assert [each["label"] for each in first["sentences"]] == ["좋음", "bad"]
    assert [text[x["start"] : x["end"]] for x in first["sentences"]] == text.strip().split("\n")
    assert [each["weight"] for each in first["sentences"]] == [0.5, 0.5]
    assert first["probabilities"] == parse(run("predict model in.csv"))[0]["probabilities"]
    assert (blank["sentences"], blank["blank"]) == ([], True)

    tags, shown, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = shown.append
    parser.feed(Path("page.html").read_text("utf-8"))
    assert "mark" in tags
    assert not tags & {"script", "img", "b", "link", "src", "href"}
    assert attack in shown


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("predict model short.csv --top=3", "stray argument"),
        ("predict model none.csv", "no file or folder 'none.csv'"),
        ("predict none short.csv", "there is no folder none"),
        ("predict . short.csv", "has no model.json"),
        ("predict model short.csv --out short.csv", "is also an input"),
        ("predict model short.csv --out model/model.json", "inside the input"),
        ("predict model short.csv --out a.xls", "can't write a .xls"),
        ("predict model short.csv --encoding rot13", "no text encoding"),
        ("predict model short.csv --separator ab", "one character"),
        ("explain model short.csv --html model", "is a folder"),
        ("evaluate model short.csv --plot a.txt", "--plot must end in"),
        ("evaluate model one.csv", "one.csv, line 2: the label 'x' is not one of the model's"),
        ("evaluate model empty.csv", "no labelled rows"),
        ("train empty.csv --out new", "no usable rows"),
        ("train one.csv --out new", "every text has the label 'x'"),
        ("train ids.csv --out new", "the limit is 1,000 classes"),
        ("train short.csv --out model", "holds a saved model already"),
        ("train short.csv --out short.csv --overwrite", "is not just a saved model"),
        ("train short.csv --out . --overwrite", "is not just a saved model"),
        ("train short.csv --out short.csv/new", "can't write"),
        ("train short.csv --out new --preset huge", "must be one of fast"),
        ("train short.csv --out new --direction up", "direction must be one of"),
        ("train short.csv --out new --class-weight good=2", "a weight for 'good'"),
        ("train short.csv --out new --class-weight bad=0", "above 0"),
        ("train short.csv --out new --class-weight 3", "LABEL=WEIGHT"),
        ("train short.csv --out new --config.train.epoch=1", "did you mean train.epochs"),
        ("train short.csv --out new --config.data.name=mov_ko", "not to training one model"),
        ("train short.csv --out new --config.model.name=gpt", "must be one of letranets"),
        ("train short.csv --out new --unlabeled none.txt", "no file or folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, command, message):
    Path("one.csv").write_text("text,label\na,x\nb,x\n")
    Path("empty.csv").write_text("text,label\n")
    toys.write_table(Path("ids.csv"), text=["a"] * 4000, label=[i % 1001 for i in range(4000)])

    before = toys.files_in(Path())
    run(command, status=1)
    assert message in run.errors.splitlines()[-1]
    assert run.errors.splitlines()[-1].startswith("error: ")
    assert toys.files_in(Path()) == before


@pytest.mark.filterwarnings("ignore:overflow")
def test_divergence_keeps_the_old_model_and_an_interrupted_run_continues(run, monkeypatch):
    before = Path("model/weights.safetensors").read_bytes()
    command = ["train short.csv --out model --overwrite", *SETTINGS]
    run(*command, "--config.train.learning_rate=1e39", status=1)
    assert "try a lower train.learning_rate" in run.errors
    assert Path("model/weights.safetensors").read_bytes() == before

    steps, add = [], TrainingLog.add

    def stop_once(log, step, *rest):
        add(log, step, *rest)
        steps.append(step)
        if steps == [1, 2, 3]:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(TrainingLog, "add", stop_once)

    def disk_is_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(*command, status=143)
    with monkeypatch.context() as patch:
        patch.setattr("lengthxfer.inference.folder.save", disk_is_full)
        run(*command, status=1)
    run(*command)
    assert steps == list(range(1, len(steps) + 1))  # None was trained twice.
    assert Path("model/weights.safetensors").read_bytes() == before
    assert not list(Path().glob(".*"))


def test_the_model_is_saved_before_any_baseline_runs(run, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(own_texts, "add_report", fail)
    assert "Saved the model in new" in run("train short.csv --out new", *SETTINGS, status=130)
    assert lengthxfer.load("new").predict(TEXTS).tolist() == LABELS
