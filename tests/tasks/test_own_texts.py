import numpy as np
import pytest

import lengthxfer
from lengthxfer.data.classes import are_consecutive_numbers
from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from lengthxfer.errors import UserError
from lengthxfer.fitting import own_texts
from lengthxfer.fitting.fit import build_method
from lengthxfer.keys import ENGLISH_VECTORS, MULTILINGUAL_VECTORS
from lengthxfer.tasks import classify, transfer
from tests import toys

SENTENCE = "This is the best of the lot. "


@pytest.mark.parametrize(
    ("labelled", "unlabelled", "asked", "direction", "vectors"),
    [
        (SENTENCE * 3, None, {}, "short_to_long", ENGLISH_VECTORS),
        (SENTENCE * 4, None, {}, "long_to_short", ENGLISH_VECTORS),
        (SENTENCE * 4, SENTENCE * 40, {}, "short_to_long", ENGLISH_VECTORS),
        (SENTENCE * 2, "좋다", {}, "long_to_short", MULTILINGUAL_VECTORS),
        (SENTENCE, SENTENCE, {}, "short_to_short", ENGLISH_VECTORS),
        ("很好看。" * 4, None, {}, "long_to_short", MULTILINGUAL_VECTORS),
        (
            SENTENCE,
            None,
            {"direction": "long_to_short", "language": "ko"},
            "long_to_short",
            MULTILINGUAL_VECTORS,
        ),
    ],
)
def test_the_texts_settle_direction_and_language(labelled, unlabelled, asked, direction, vectors):
    config, lines = toys.adapted([labelled], [unlabelled] if unlabelled else [], **asked)
    assert (config.data.direction, config.model.vectors) == (direction, vectors)
    assert direction in "".join(lines)
    assert vectors in "".join(lines)


def test_options_that_a_model_cannot_use_are_named(caplog):
    lstm = {"model.name": "lstm"}
    assert "lstm has neither" in "".join(toys.adapted(["a"], ["b"], overrides=lstm)[1])
    with pytest.raises(UserError, match="not 'sideways'"):
        toys.adapted(["a"], [], direction="sideways", overrides=lstm)
    toys.adapted(["a"], [], "best", overrides={"model.vectors": "random"})
    assert "does not use model.vectors" in caplog.text


@pytest.mark.parametrize(("given", "ratio"), [(None, 3), ({"b": 2}, 2)])
def test_balancing_the_classes_gives_way_only_to_given_weights(given, ratio):
    own = OwnTexts([f"text {index}" for index in range(40)], ["a"] * 30 + ["b"] * 10)
    overrides = {"model.name": "cnn", "model.vectors": "random", "train.balance_classes": True}
    options = {"preset": "fast", "direction": None, "language": None, "seed": 0}
    plan = own_texts.plan(own, class_weight=given, overrides=overrides, **options)
    assert plan.splits.class_weights[1] / plan.splits.class_weights[0] == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("classes", "are_ratings"),
    [([1.0, 2.0, 3.0], True), (["-1", "0"], True), ([0.5, 1.5], False), ([False, True], False)],
)
def test_whole_numbers_of_any_type_may_be_ratings(classes, are_ratings):
    assert are_consecutive_numbers(classes) == are_ratings


def test_a_named_column_is_not_demanded_of_unlabelled_lines(tmp_path):
    texts, labels = toys.raw_reviews(21)
    source = toys.write_table(tmp_path / "a.csv", body=texts[:15], label=labels[:15])
    target = toys.write_table(tmp_path / "b.csv", body=texts[15:18], label=labels[15:18])
    (tmp_path / "pool.txt").write_text("\n".join(texts[18:]), "utf-8")
    files = {"data.name": source, "data.target": target, "data.unlabeled": f"{tmp_path}/pool.txt"}
    config = toys.config(files | {"data.read": "--text-column body"})
    assert transfer.load_data(config).splits.unlabelled == texts[18:]


def test_scored_texts_leave_the_other_files_with_a_warning(tmp_path, caplog):
    texts, labels = toys.raw_reviews(22)
    source = toys.write_table(tmp_path / "a.csv", text=texts[:18], label=labels[:18])
    target = toys.write_table(tmp_path / "b.csv", text=texts[16:], label=labels[16:])
    config = toys.config({"data.name": source, "data.target": target, "data.unlabeled": target})
    data = transfer.load_data(config)
    assert (data.splits.labelled.texts, data.splits.unlabelled) == (texts[:16], [])
    assert "left out 2 of the 18 texts of data.name" in caplog.text
    assert "left out 6 of the 6 texts of data.unlabeled" in caplog.text


def test_the_split_keeps_copies_together_and_rare_classes_in_training():
    texts = [f"text {index % 40}{' ' * (index % 3)}" for index in range(120)] + ["once"]
    labels = ["a" if index % 40 < 30 else "b" for index in range(120)] + ["A"]
    data, warnings = split_own_texts(OwnTexts(texts, labels), "balanced", seed=0)
    assert not set(data.training().texts) & set(data.validation().texts)
    assert np.bincount(data.validation().labels).tolist() == [0, 18, 6]
    np.testing.assert_allclose(
        data.class_weights * np.bincount(data.training().labels), 97 / 3, 1e-6
    )
    assert [
        "'A', 'a' are different" in warnings[0],
        "not validated: 'A'" in warnings[1],
    ] == [True] * 2
    assert (
        split_own_texts(OwnTexts(texts, labels), seed=1)[0].validation().texts
        != data.validation().texts
    )


def test_one_huge_text_does_not_inflate_the_other_batches():
    texts = ["a b c d e f g h. " * 400] + ["a b c d e f g h"] * 399
    batches = build_method(toys.config(), toys.splits(texts, np.arange(400) % 2)).batches(0)
    sizes = sorted(batches.training(0, step).inputs.whole.ids.size for step in range(20))
    assert sizes[-2] < 400 < 3200 < sizes[-1]


def test_four_texts_are_enough_to_try_it():
    config = {k: v for k, v in toys.OWN_SETTINGS.items() if k != "train.epochs"}
    config["train.steps"] = 60
    texts, labels = ["good", "very good", "bad", "very bad"], [True, True, False, False]
    with pytest.warns(UserWarning, match="scores are on training texts"):
        model = lengthxfer.LengthTransferClassifier(config=config).fit(texts, labels)
    assert model.predict(texts).tolist() == labels


@pytest.mark.parametrize(
    "settings",
    [
        {"model.name": "letranets", "data.direction": "long_to_short"},
        {"model.name": "cnn", "data.labels": "fine", "model.calibration": "pseudo"},
        {"model.name": "cnnx2"},
    ],
    ids=lambda settings: settings["model.name"],
)
def test_a_saved_transfer_model_repeats_its_run(toy_data, tmp_path, settings):
    config = toys.config(settings | {"model.stepwise_pretraining": False, "train.steps": 5})
    toys.run(config, tmp_path / "run")
    toys.run(config, tmp_path / "run", save_model=True)
    data, model = transfer.load_data(config), lengthxfer.load(tmp_path / "run/model")
    assert model.classes_.tolist() == data.splits.classes
    expected = toys.predictions(tmp_path / "run")["answer"]
    np.testing.assert_allclose(model.predict_proba(data.scored.texts), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["conv_pool_cnn", "encoder_lstm", "bert"])
def test_a_saved_sequence_model_repeats_its_run_on_a_file_of_ones_own(tmp_path, name):
    texts, labels = toys.raw_reviews(60, sentences=4)
    file = toys.write_table(tmp_path / "a.csv", body=texts, a=labels, b=labels)
    small = {"model.vectors": "random", "model.embedding_size": 4, "model.lstm_size": 4}
    settings = toys.BERT_SETTINGS | {"model.conv_pool_layers": 1} if name == "bert" else small
    settings |= {"model.name": name, "train.steps": 2, "data.max_length": 64}
    config = toys.task_config(
        "classify", settings | {"data.name": file, "data.read": "--label-column a"}
    )
    toys.run(config, tmp_path / "run", save_model=True)
    scored = classify.load_data(config).scored
    model = lengthxfer.load(tmp_path / "run/model")
    expected = toys.predictions(tmp_path, "run")["answer"]
    np.testing.assert_allclose(model.predict_proba(scored.texts), expected, atol=1e-6)
    ending = model.predict_proba([texts[0] * 9 + end for end in ("", " Passable.")])
    assert np.abs(ending[0] - ending[1]).max() > 0


def test_a_sequence_model_trains_on_ones_own_texts_and_says_what_it_cut():
    config = {"model.name": "lstm", "model.vectors": "random", "data.max_length": 8}
    config |= {"model.embedding_size": 8, "model.lstm_size": 8, "train.learning_rate": 0.05}
    with pytest.warns(UserWarning, match="read only 8 tokens"):
        model = lengthxfer.LengthTransferClassifier(config=config).fit(*toys.raw_reviews(60, 4))
    assert model.score(*toys.raw_reviews(30, 9, seed=1)) > 0.9


def test_files_stand_in_for_a_transfer_set(tmp_path):
    def file(name, *arguments, labels=(9, 10, 11)):
        texts, labels = toys.raw_reviews(*arguments, labels=labels)
        return toys.write_table(tmp_path / name, text=texts, label=labels)

    settings = toys.OWN_SETTINGS | {"model.name": "bagged_cnn", "data.labels": "fine"}
    settings |= {"data.name": file("a.csv", 90), "data.target": file("b.csv", 9, 5)}
    results = toys.run(toys.config(settings), tmp_path / "run")
    assert (results["accuracy"], results["rmse"], results["published"]) == (1, 0, {})
    for change, message in [
        ({"data.target": ""}, "both data.name and data.target"),
        ({"data.score_on": "dev"}, "needs a named set"),
        ({"data.target": settings["data.name"]}, "none is left"),
        ({"data.target": file("c.csv", 9, 5, labels=(9, 12))}, "has the label '12'"),
        ({"data.name": file("d.csv", 90, labels=(9, 11))}, "consecutive whole numbers"),
        ({"data.read": "--text-column none"}, "pass --text-column"),
    ]:
        with pytest.raises(UserError, match=message):
            transfer.run(toys.config(settings | change), tmp_path / "other")
