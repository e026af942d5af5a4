import json

import numpy as np
import pytest

from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.cnns import cnn_on
from tests import toys


def write(path, side, count, *, pivot_share, seed):
    """Each side has its own words for a class. They meet only through two words that both use."""
    random, rows = np.random.default_rng(seed), []
    for index in range(count):
        label = index % 2
        words = [f"{side}{label}x{x}" for x in random.integers(20, size=3)]
        words += [f"filler{x}" for x in random.integers(10, size=3)]
        words += [["bad", "good"][label]] * (random.random() < pivot_share)
        # Unique words between them, or a pair such as "filler1 good" would give the pivot away.
        text = " ".join(f"{word} n{seed}x{index}x{place}" for place, word in enumerate(words))
        rows.append(json.dumps({"text": text, "label": label}))
    path.write_text("\n".join(rows))
    return str(path)


@pytest.fixture
def run(tmp_path):
    files = {
        "data.name": write(tmp_path / "source.jsonl", "source", 300, pivot_share=0.6, seed=0),
        "data.target": write(tmp_path / "target.jsonl", "target", 100, pivot_share=0, seed=1),
    }
    pool = write(tmp_path / "pool.jsonl", "target", 600, pivot_share=0.6, seed=2)

    def run(name, overrides=(), folder="run", devices=1):
        settings = files | {"model.name": name, "data.unlabeled": pool if "scl" in name else ""}
        config = toys.config(settings | dict(overrides))
        return toys.run(config, tmp_path / folder, devices)

    return run


@pytest.mark.parametrize("name", ["scl", "neuscl", "scl_cnn", "neuscl_cnn"])
def test_pivots_carry_the_class_over_to_words_that_no_labelled_text_has(run, name):
    # Validation is perfect after one epoch, so that one needs enough steps.
    assert run(name, {"train.epochs": 10, "train.batch_size": 4})["auc"] > 0.9


@pytest.mark.parametrize("direction", ["short_to_long", "long_to_short"])
def test_features_stay_with_their_texts(direction):
    config = toys.config({"model.name": "cnn", "data.direction": direction})
    splits = toys.splits(toys.raw_reviews(40)[0], labels := np.arange(40) % 3)
    with toys.on_devices(3):
        method = cnn_on(open_backbone(config, splits), config, splits, features=labels[:, None])
    batch, (validation,) = method.batches(0).training(0, 1), method.batches(0).validation.batches
    is_real = batch.labels >= 0
    assert batch.inputs.features[is_real, 0].tolist() == batch.labels[is_real].tolist()
    is_real = validation.part_of_row >= 0
    expected = splits.validation().labels[validation.part_of_row[is_real]]
    assert validation.inputs.features[is_real, 0].tolist() == expected.tolist()


def test_a_bag_of_words_learns_the_source_and_cannot_cross_that_gap(run):
    results = run("bow")
    assert results["validation_accuracy"] == 1
    assert results["auc"] < 0.65


def test_both_trainings_of_neuscl_cnn_share_the_steps_on_any_number_of_devices(run, tmp_path):
    for devices in 1, 3:
        results = run("neuscl_cnn", {"train.steps": 7}, str(devices), devices)
        assert [stage["steps"] for stage in results["folds"][0]["stages"]] == [3, 4]
        assert results["steps"] == 7
    toys.assert_trees_close(*(toys.predictions(tmp_path / x) for x in "13"), tolerance=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("bow", "🙂", "no letter or digit"), ("masm_cnn", "a", "two classes")],
)
def test_unusable_data_is_refused_before_the_workdir_is_taken(run, tmp_path, name, text, message):
    rows = (json.dumps({"text": text * (x + 1), "label": x % 3}) for x in range(30))
    (tmp_path / "source.jsonl").write_text("\n".join(rows))
    with pytest.raises(UserError, match=message):
        run(name)
    assert not (tmp_path / "run").exists()


def test_scl_says_when_it_lacks_unlabelled_texts_or_pivots(run, tmp_path):
    with pytest.raises(UserError, match=r"data\.unlabeled goes with"):
        run("scl", {"data.unlabeled": ""})
    (tmp_path / "other.txt").write_text("nothing shared\nat all\n")
    with pytest.raises(UserError, match="SCL needs pivots"):
        run("scl", {"data.unlabeled": str(tmp_path / "other.txt")})


@pytest.mark.usefixtures("_few_texts_calibrate")
@pytest.mark.parametrize(
    ("name", "calibration"), [("tfidf", "unlabeled"), ("scl_cnn", "pseudo"), ("masm_cnn", "none")]
)
def test_hidden_labels_and_other_test_texts_change_no_answer(toy_data, tmp_path, name, calibration):
    def answers(folder):
        settings = {"model.name": name, "model.calibration": calibration, "train.epochs": 12}
        settings |= {"train.patience": 12, "train.learning_rate": 10.0}
        results = toys.run(toys.config(settings), tmp_path / folder)
        return results.get("auc"), toys.predictions(tmp_path / folder)["answer"]

    auc, before = answers("before")
    assert auc > 0.8
    for split in "long_train", "long_test", "short_unlabeled":
        path = toy_data / "clt" / "naver" / f"{split}.dat"
        texts = [line.split("\t\t")[0] for line in path.read_text("utf-8").splitlines()]
        texts += [f"w1 좋다 new{x} ." for x in range(30)] * (split == "long_test")
        path.write_text("".join(f"{text}\t\t1\t\t0\n" for text in texts), "utf-8")
    toys.assert_trees_close(answers("after")[1][: len(before)], before)
