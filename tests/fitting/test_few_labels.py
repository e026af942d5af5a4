"""Names, teachers and distillation, on an encoder whose words cluster by topic."""

import json

import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer import LengthTransferClassifier, cli, pretrained
from lengthxfer.data.names import class_words
from lengthxfer.errors import UserError
from lengthxfer.pretrained import stored
from tests import toys

TOPICS = ["cars", "food", "music"]
WORDS = [[f"{topic[0]}{a}{b}" for a in "aeiou" for b in "klmnp"] for topic in TOPICS]


def texts(shares, count, seed, length=4):
    random = np.random.default_rng(seed)
    labels = random.choice(3, count, p=shares)
    found = [
        " ".join([*random.choice(WORDS[x], length), random.choice(np.ravel(WORDS))]) for x in labels
    ]
    return found, np.array(TOPICS)[labels]


EVEN, UNEVEN = [1 / 3] * 3, [0.85, 0.1, 0.05]
POOL, TEST = texts(EVEN, 200, 1)[0], texts(EVEN, 200, 2)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """The model itself has no vectors, so all that it knows of unseen words is the teacher's."""
    folder, random = tmp_path_factory.mktemp("teacher"), np.random.default_rng(0)
    source = pretrained.load(toys.write_bert(folder, [*TOPICS, *np.ravel(WORDS)] * 9, 64))
    params = jax.tree.map(np.array, source.params)
    for topic, words in zip(TOPICS, WORDS, strict=True):
        ids = [source.tokenizer.token_to_id(word) for word in [topic, *words]]
        vectors = random.normal(size=32) + np.pad(
            random.normal(size=(len(words), 32)), ((1, 0), (0, 0))
        )
        params["bert"]["tokens"]["embedding"][ids] = vectors
    stored.write(folder, source.config, params, 64)
    return {"model.vectors": "random", "model.teacher": str(folder)}


def test_the_command_trains_from_names_alone(config, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    toys.write_table(tmp_path / "names.csv", label=TOPICS)
    toys.write_table(tmp_path / "numbers.csv", label=[1, 2, 3])
    toys.write_table(tmp_path / "described.csv", label=[1, 2, 3], description=TOPICS)
    toys.write_table(tmp_path / "pool.csv", text=POOL)
    train = ["train", "--unlabeled", "pool.csv", *(f"--config.{k}={x}" for k, x in config.items())]
    assert cli.main([*train, "--labels", "numbers.csv", "--out", "numbers"]) == 1
    assert "give each a description" in capsys.readouterr().err
    for name in "names", "described":
        assert cli.main([*train, "--labels", f"{name}.csv", "--out", name]) == 0
        assert "no score to show" in capsys.readouterr().out
        assert "validation" not in json.loads((tmp_path / name / "model.json").read_text())["about"]
    assert lengthxfer.load("names").score(*TEST) > 0.9
    assert lengthxfer.load("described").score(TEST[0], np.searchsorted(TOPICS, TEST[1]) + 1) > 0.9


def test_the_estimator_trains_from_names_alone_on_an_uneven_pool(config):
    model = LengthTransferClassifier(config=config)
    model.fit(unlabeled=texts(UNEVEN, 300, 3)[0], labels=TOPICS)
    assert model.score(*texts(UNEVEN, 200, 4)) > 0.93
    with pytest.raises(UserError, match="different unlabelled texts"):
        model.fit(POOL[:5], labels=TOPICS)


@pytest.mark.parametrize("shares", [EVEN, UNEVEN])
def test_a_teacher_lifts_an_even_sample_on_any_pool(config, shares):
    labelled = [x for words in WORDS for x in words[:5]], np.repeat(range(3), 5)
    (scored, labels), pool = texts(shares, 300, 4), texts(shares, 400, 3)[0]
    taught, alone = (
        LengthTransferClassifier(config=each)
        .fit(*labelled, pool)
        .score(scored, np.searchsorted(TOPICS, labels))
        for each in (config, config | {"model.teacher": ""})
    )
    assert taught > max(0.9, alone)


def test_true_names_count_and_shuffled_ones_do_not(config):
    on_encoder = {"model.pretrained": config["model.teacher"]}
    labelled, labels = texts(EVEN, 12, 5, length=1)

    def fitted(names):
        named = np.array(names)[np.searchsorted(TOPICS, labels)]
        model = LengthTransferClassifier(config=on_encoder).fit(labelled, named)
        return model, model.predict_proba(TEST[0])[:, np.searchsorted(model.classes_, names)]

    assert fitted(TOPICS)[0].about_["uses_names"]
    assert not fitted(TOPICS[1:] + TOPICS[:1])[0].about_["uses_names"]
    np.testing.assert_array_equal(fitted(["c0", "c1", "c2"])[1], fitted(["A", "B", "C"])[1])


def test_a_saved_model_is_distilled_into_one_without_an_encoder(config, tmp_path):
    labelled = [x for words in WORDS for x in words[:5]], np.repeat(TOPICS, 5)
    teacher = LengthTransferClassifier(config={"model.pretrained": config["model.teacher"]})
    teacher.fit(*labelled).save(tmp_path / "teacher")
    student = LengthTransferClassifier(config=config | {"model.teacher": str(tmp_path / "teacher")})
    assert student.fit(*labelled, POOL).score(*TEST) > 0.9
    assert student._model.scorer.frozen is None
    with pytest.raises(UserError, match="of the same classes"):
        student.fit(labelled[0], np.repeat(range(3), 5), POOL)


def test_a_teacher_does_not_pass_held_out_labels_on_to_the_score(tmp_path):
    random = np.random.default_rng(0)
    words = [" ".join(f"w{x}" for x in random.integers(600, size=8)) for _ in range(1500)]
    data, offline = (
        (words[:300], random.integers(2, size=300), words[300:]),
        {"model.vectors": "random"},
    )
    LengthTransferClassifier(config=offline).fit(*data).save(tmp_path / "teacher")
    student = LengthTransferClassifier(
        config=offline | {"model.teacher": str(tmp_path / "teacher")}
    )
    assert student.fit(*data).about_["validation"]["model"]["accuracy"] < 0.7


def test_a_label_called_none_is_no_decisive_one(config):
    model = LengthTransferClassifier(config=config).fit(unlabeled=POOL, labels=[*TOPICS, "None"])
    assert not model.about_["decisive_labels"]


@pytest.mark.parametrize(
    ("classes", "words"),
    [
        (["rec.sport_hockey", "billingIssue", "好"], ["rec sport hockey", "billing Issue", "好"]),
        ([0, 1], ["", ""]),
        (["LABEL_0", "LABEL_1"], ["", ""]),
        (["A", "12", "other"], ["", "", "other"]),
    ],
)
def test_which_labels_mean_something(classes, words):
    assert class_words(classes, {}) == words
