"""Methods and data from outside the package, as docs/extending.md and examples/ show them."""

import csv
import json
import math
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import lengthxfer
from lengthxfer import cli, flags, main, sweep
from lengthxfer.data.own_sets import REGISTERED
from lengthxfer.errors import UserError
from lengthxfer.inference.folder import KINDS
from lengthxfer.keys import Key
from lengthxfer.methods.registry import METHODS
from lengthxfer.tasks import classify, transfer
from tests import toys

ROOT = Path(__file__).parents[1]
EXAMPLE = str(ROOT / "examples/own_method.py")
OURS = [(table, dict(table)) for table in (METHODS, KINDS, REGISTERED)]


def forget():
    """Leaves the registries as a new process has them."""
    for table, ours in OURS:
        table.clear()
        table.update(ours)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    forget()


def test_the_example_is_swept_resumed_saved_and_loaded(capsys):
    fixed = [f"--config={EXAMPLE}", "--config.train.folds=1", "--config.train.epochs=3"]
    over = "--over=model.entropy_weight=0.2"
    assert sweep.main([*fixed, "--workdir=out", over]) == 0  # Its cell is a new process.
    (row,) = csv.DictReader(Path("out/table.csv").read_text().splitlines())
    assert float(row["accuracy"]) > 0.9 > float(row["constant_accuracy"])
    (workdir,) = Path("out/runs").iterdir()
    first = toys.logged(workdir)[0]  # Its head starts at zero.
    assert first["entropy_loss"] == pytest.approx(0.2 * math.log(2))

    forget()
    longer = ["--config.model.entropy_weight=0.2", "--config.train.epochs=4", "--save-model"]
    assert main.main([*fixed, *longer, f"--workdir={workdir}"]) == 0
    assert json.loads((workdir / "results.json").read_text())["resumed_from_step"] == 15

    forget()
    Path("texts.txt").write_text("The soup was awful. The tea was poor.\n")
    predict = ["predict", f"{workdir}/model", "texts.txt"]
    capsys.readouterr()
    assert cli.main(predict) == 1
    assert "needs MeanCNN of the method mean_cnn" in capsys.readouterr().err
    assert cli.main([*predict, "--register", EXAMPLE]) == 0
    assert json.loads(capsys.readouterr().out)["label"] == "bad"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_pages_word_model_serves_the_estimator():
    page = (ROOT / "docs/extending.md").read_text()
    Path("mine.py").write_text(re.search(r"```python\n(# mean_words.py.*?)```", page, re.S)[1])
    flags.register_from("mine.py")
    config = {"model.name": "mean_words", "model.vectors": "random", "train.learning_rate": 0.1}
    texts, labels = toys.raw_reviews(60, labels=("bad", "so-so"))
    model = lengthxfer.LengthTransferClassifier(config=config | {"train.steps": 10})
    assert model.fit(texts, labels).score(texts, labels) > 0.9
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.predict_proba(texts), model.predict_proba(texts), atol=1e-6)


def rows(count, sentences, seed):
    return list(zip(*toys.raw_reviews(count, sentences, labels=(1, 2), seed=seed), strict=True))


def test_registered_data_follows_the_protocol_in_both_tasks():
    short, long, test = rows(40, 1, 0), rows(20, 3, 1), rows(10, 3, 2)
    splits = {"short_train": short + test[:1], "long_train": long + test[1:2], "long_test": test}
    lengthxfer.register_data("mine", lambda: splits | {"train": short + test[:1], "test": test})
    for score_on, scored in ("test", test), ("dev", long[::2] + test[1:2]):
        data = transfer.load_data(toys.config({"data.name": "mine", "data.score_on": score_on}))
        assert data.scored.texts == [text for text, _ in scored]
        assert data.splits.classes == ["1", "2"]
        assert data.splits.unlabelled
        assert not {*data.splits.labelled.texts, *data.splits.unlabelled} & {*data.scored.texts}
    data = classify.load_data(toys.task_config("classify", {"data.name": "mine"}))
    assert data.scored.texts == [text for text, _ in test]
    assert not {*data.splits.labelled.texts} & {*data.scored.texts}


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (lambda: {"short_train": rows(10, 1, 0)}, "needs texts in the split 'long_test'"),
        (lambda: {"long_tset": []}, "has a split 'long_tset'"),
        (lambda: {"long_test": ["no label"]}, "row 0 in long_test of mine must be a text and its"),
        (lambda: {"long_test": [("a", math.nan)]}, "must be a text and its label"),
        (lambda: {"long_unlabeled": [("a", 1)]}, "must be a text, not"),
        (lambda: 1 / 0, "loading mine failed: ZeroDivisionError"),
    ],
)
def test_bad_data_is_refused_with_its_place(load, message):
    lengthxfer.register_data("mine", load)
    with pytest.raises(UserError, match=message):
        transfer.load_data(toys.config({"data.name": "mine"}))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cnn", {}, "choose a new name"),
        ("mine", {"task": "pretrain"}, "must be transfer or classify"),
        ("mine", {"keys": [Key("rate", 1.0, "")]}, "must be named model.NAME"),
        ("mine", {"keys": [Key("model.filters", 7, "")]}, "with another default"),
    ],
)
def test_a_method_can_not_disturb_ours(name, options, message):
    with pytest.raises(UserError, match=message):
        lengthxfer.register_method(name, print, **options)
    assert OURS[0][1] == METHODS
