"""The ensemble behind both presets, through the estimator, on made-up texts."""

import pickle
import warnings

import numpy as np
import pandas
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone

import lengthxfer
from lengthxfer import LengthTransferClassifier
from lengthxfer.calibration.calibrate import smallest_pool
from lengthxfer.config import flat_defaults
from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from lengthxfer.errors import UserError
from lengthxfer.fitting import presets
from lengthxfer.keys import ENGLISH_ENCODER, MULTILINGUAL_VECTORS
from tests import toys

OFFLINE = {"model.vectors": "random"}
SHORT, LABELS = toys.raw_reviews(150)
LONG, LONG_LABELS = toys.raw_reviews(120, sentences=5, seed=1)


def noisy(count, sentences, share, seed, telling=0.5):
    """Texts of two classes, in which some sentences have a word that hints at the class."""
    random = np.random.default_rng(seed)
    labels = (random.random(count) < share).astype(int)

    def sentence(label):
        words = [f"w{x}" for x in random.integers(60, size=6)]
        hint = label if random.random() < 0.85 else 1 - label
        words += [f"{'ab'[hint]}{random.integers(30)}"] * (random.random() < telling)
        return " ".join(words).capitalize() + "."

    return [" ".join(sentence(label) for _ in range(sentences)) for label in labels], labels


def fitted(*arguments, config=(), settings=(), **options):
    model = LengthTransferClassifier(config=OFFLINE | dict(config), **dict(settings))
    return model.fit(*arguments, **options)


@pytest.fixture(scope="module", params=["words", "vectors", "encoder"])
def model(request, tmp_path_factory):
    return toys.ensemble(request.param, tmp_path_factory.mktemp("weights")).fit(SHORT, LABELS, LONG)


def test_it_learns_from_short_texts_and_is_saved_whole(model, tmp_path):
    assert model.about_["config"]["model"]["name"] == "ensemble"
    assert model.score(*toys.raw_reviews(30, sentences=9, seed=2)) == 1
    assert sum(model.about_["views"].values()) == pytest.approx(1)
    model.save(tmp_path / "model")
    for copy in lengthxfer.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.predict_proba(LONG), model.predict_proba(LONG), atol=1e-7)


def test_no_answer_depends_on_the_batch_or_on_the_order_of_training_rows(model):
    texts = [LONG[0], "Awful", "?", LONG[1] * 30, "훌륭하다 " * 200]
    together = model.predict_proba(texts)
    np.testing.assert_allclose([model.predict_proba([x])[0] for x in texts], together, atol=1e-5)
    again = clone(model).fit(SHORT[::-1], LABELS[::-1], LONG[::-1])
    np.testing.assert_allclose(again.predict_proba(texts), together, atol=1e-5)


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_answer_is_one_prior_plus_its_sentences_evidence(multi_label):
    texts, sets = toys.tagged(150, sentences=3)
    labels = sets if multi_label else list(map(len, sets))
    known = {"target_labeled": (texts[120:], labels[120:])}  # So that it is calibrated too.
    model = fitted(texts[:120], labels[:120], settings={"multi_label": multi_label}, **known)
    explained = model.explain([*texts[:5], "Gold! Asdf qwer zxcv and more of it.", "Tea"])
    prior = np.array([*explained[0]["prior"].values()])
    for found in explained:
        logits = prior + np.sum([[*x["evidence"].values()] for x in found["sentences"]], axis=0)
        expected = expit(logits) if multi_label else softmax(logits)
        np.testing.assert_allclose([*found["probabilities"].values()], expected, atol=1e-5)
    short, long = (each["weight"] for each in explained[-2]["sentences"])
    assert (short < long, short + long) == (True, pytest.approx(1))


def test_a_text_may_have_no_known_token(model):
    texts, labels = [*SHORT, *["😊", "😊 😊", "Film. 😊"] * 3, "🙂"], [*LABELS, *["bad"] * 10]
    found = clone(model).fit(texts, labels)
    assert found.predict(["😊"]).tolist() == ["bad"]
    assert np.isfinite(found.predict_proba(["🤔", "Awful. 🤔"])).all()
    assert len(found.explain(["🤔"])[0]["sentences"]) == 1


def test_gibberish_and_other_domains_get_no_confidence(model):
    strange = ["asdf qwer zxcv", "Awful: shares fell by nine points as traders sold bonds and oil."]
    assert model.predict_proba(strange).max() < 0.6
    (found,) = model.explain(strange[:1])
    assert found["sentences"][0]["probabilities"] == pytest.approx(found["probabilities"])
    assert np.median(model.predict_proba(LONG).max(axis=1)) > 0.9


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_class_shares_are_never_guessed_and_given_ones_are_met(share):
    labelled, (pool, _), test = (
        noisy(400, 1, 0.5, 0),
        noisy(200, 6, share, 1),
        noisy(400, 6, share, 2),
    )
    default = fitted(*labelled, pool)
    uncalibrated = fitted(*labelled, pool, config={"model.calibration": "none"})
    np.testing.assert_array_equal(default.predict(test[0]), uncalibrated.predict(test[0]))
    assert default.score(*test) > 0.65  # Forcing the source's shares would allow 0.6 if skewed.
    given = fitted(
        *labelled, pool, config={"model.target_shares": (100 - 100 * share, 100 * share)}
    )
    assert given.predict(test[0]).mean() == pytest.approx(share, abs=0.08)


def test_a_pool_that_is_too_small_gets_a_warning():
    with pytest.warns(UserWarning, match="5 unlabelled texts are too few"):
        fitted(SHORT, LABELS, LONG[:5])


def test_neutral_words_do_not_add_up_in_a_long_text():
    """One class has a word more, which in training makes the common words speak for the other."""
    random = np.random.default_rng(0)

    def neutral():
        return " ".join(random.choice(["the", "a", "was", "it", "we", "and", "so", "of"], 6))

    texts = [f"{neutral()} {'great' if i % 2 else f'bad{i % 40}'}." for i in range(400)]
    pool = [" ".join(f"{neutral()}." for _ in range(8)) + f" {text}" for text in texts]
    labels = np.arange(400) % 2
    assert fitted(texts, labels, pool[:200]).score(pool[200:], labels[200:]) > 0.9


def test_target_labels_teach_what_the_source_cannot_and_are_cross_validated():
    texts, labels = noisy(300, 6, 0.5, 1)
    texts = [
        f"{text} {'Shiny' if label else 'Rusty'} thing."
        for text, label in zip(texts, labels, strict=True)
    ]
    source = noisy(200, 1, 0.5, 0, telling=0.2)
    without = fitted(*source, texts[:200]).score(texts[200:], labels[200:])
    model = fitted(*source, texts[:200], target_labeled=(texts[:80], labels[:80]))
    assert model.score(texts[200:], labels[200:]) > without + 0.1
    report = model.about_["target_validation"]
    assert report["texts"] == 80
    assert report["interval"][0] < report["accuracy"] <= report["interval"][1]

    chance = np.random.default_rng(1).integers(2, size=200)
    model = fitted(*source, texts[200:], target_labeled=(texts[:200], chance))
    assert model.about_["target_validation"]["accuracy"] < 0.6  # It would fit them in-sample.


def test_target_labels_calibrate_a_network_too():
    model = LengthTransferClassifier(config=toys.OWN_SETTINGS | {"model.name": "cnn"})
    model.fit(SHORT, LABELS, target_labeled=(LONG[:30], [x.upper() for x in LONG_LABELS[:30]]))
    assert model.about_["target_validation"]["accuracy"] == model.score(LONG, LONG_LABELS) == 1


def test_sample_weights_decide_between_conflicting_labels_and_zero_leaves_a_text_out():
    texts, labels = noisy(200, 1, 0.5, 0, telling=1)
    both = texts * 2, np.concatenate([labels, 1 - labels])
    assert fitted(*both, sample_weight=[9] * 200 + [1] * 200).score(texts, labels) > 0.8
    assert fitted(*both, sample_weight=[1] * 200 + [9] * 200).score(texts, labels) < 0.2
    without = fitted(*both, sample_weight=[2] * 200 + [0] * 200)
    np.testing.assert_array_equal(
        without.predict_proba(LONG), fitted(texts, labels).predict_proba(LONG)
    )


def test_class_weights_shift_the_answers():
    labelled, texts = noisy(300, 1, 0.2, 0), noisy(200, 1, 0.2, 1)[0]
    shares = [
        fitted(*labelled, settings={"class_weight": x}).predict(texts).mean()
        for x in (None, {1: 20})
    ]
    assert shares[0] < 0.3 < 0.6 < shares[1]


def test_a_small_class_does_not_take_over_under_balanced_weights():
    texts, labels = noisy(2400, 1, 0.03, 0, telling=1)
    model = fitted(texts[:400], labels[:400], settings={"class_weight": "balanced"})
    reported = model.about_["validation"]["model"]["accuracy"]
    assert model.score(texts[400:], labels[400:]) > reported - 0.15


def test_a_label_that_the_pool_lacks_is_not_forced_on_it():
    (texts, sets), (pool, truth) = toys.tagged(300), toys.tagged(300, seed=1)
    pool = [text for text, labels in zip(pool, truth, strict=True) if "tea" not in labels]
    matrix = [[str(int(x in each)) for x in ("tea", "oil", "never")] for each in sets]
    model = fitted(texts, pandas.DataFrame(matrix), pool)
    assert model.predict(pool).mean(axis=0)[[0, 2]].tolist() == [0, 0]
    assert np.median(model.predict_proba(pool)[:, 2]) < 0.05
    assert model.predict(["asdf qwer zxcv"], min_confidence=0.5)[0, 0] is None


def test_the_pool_is_large_enough_to_calibrate_many_classes():
    texts = list(map(str, range(2500)))
    splits, _ = split_own_texts(OwnTexts(texts, [x % 170 for x in range(2500)], texts))
    assert len(splits.pool()) == smallest_pool(170)


def test_a_label_may_rest_on_one_sentence_and_every_form_of_y_is_the_same():
    (texts, sets), (long, long_sets) = toys.tagged(200), toys.tagged(200, sentences=5, seed=1)
    model = fitted(texts, sets, long[:120], settings={"multi_label": True})
    matrix, truth = (
        np.array([[x in each for x in model.classes_] for each in y]) for y in (sets, long_sets)
    )
    assert metrics.f1_score(truth[120:], model.predict(long[120:]), average="macro") > 0.85
    assert model.score(long, long_sets) == model.score(long, truth)
    for found in model.explain(long[120:130]):
        for label in found["labels"]:
            carriers = [x["text"] for x in found["sentences"] if label in x["labels"]]
            assert any(label in text.lower() for text in carriers)
    frame = pandas.DataFrame(matrix.astype(int), columns=model.classes_)
    for y in matrix, matrix.astype(int).tolist(), sparse.csr_array(matrix), frame:
        other = fitted(texts, y, long[:120])
        np.testing.assert_allclose(other.predict_proba(long), model.predict_proba(long), atol=1e-6)
    assert other.classes_.tolist() == model.classes_.tolist()
    column = fitted(
        texts, pandas.DataFrame({"a": sets}), long[:120], settings={"multi_label": True}
    )
    assert column.classes_.tolist() == model.classes_.tolist()
    assert clone(other).get_params() == other.get_params()


@pytest.mark.parametrize(
    ("labels", "ordinal", "is_ordinal"),
    [
        ((1, 2, 3), None, True),
        ((1, 2, 3), False, False),
        ((1, 3, 2), None, False),
        ((9, 9.5, 10), True, True),
    ],
)
def test_ratings_are_declared_or_assumed_where_they_lie_on_a_scale(labels, ordinal, is_ordinal):
    random = np.random.default_rng(0)
    texts = [
        " ".join(
            np.where(random.random(12) < (0.15, 0.5, 0.85)[i % 3], "good", "bad")
            + random.integers(9, size=12).astype(str)
        )
        for i in range(300)
    ]
    model = fitted(texts, list(labels) * 100, settings={"ordinal": ordinal})
    (found,) = model.explain(texts[:1])
    assert ("expected_rating" in found) == is_ordinal
    if is_ordinal:
        ratings = model.predict_rating(texts)
        np.testing.assert_allclose(ratings, model.predict_proba(texts) @ model.classes_)
        assert np.corrcoef(ratings, list(labels) * 100)[0, 1] > 0.85
    else:
        with pytest.raises(ValueError, match="no ratings"):
            model.predict_rating(texts)


def test_it_abstains_lists_the_least_sure_and_finds_mistakes():
    model, (texts, labels) = fitted(*noisy(300, 1, 0.5, 0)), noisy(100, 1, 0.5, 1)
    probabilities = model.predict_proba(texts)
    sureness = probabilities.max(axis=1)
    answers = model.predict(texts, min_confidence=np.median(sureness))
    assert [x is None for x in answers] == (sureness < np.median(sureness)).tolist()
    assert model.least_sure([*texts, "", *texts], 5).tolist() == np.argsort(sureness)[:5].tolist()
    scores = model.evaluate(texts, labels)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(labels, probabilities[:, 1]))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities))
    wrong = np.flatnonzero(model.predict(texts) != labels)
    assert scores["mistakes"] == sorted(wrong, key=lambda index: -sureness[index])


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["good", "bad"], [1, 0]),
        (["good", "very good", "bad", "very bad"], [1, 1, 0, 0]),
        (["a"] * 9 + ["b"] * 9, [0] * 9 + [1] * 9),
    ],
)
def test_a_few_texts_are_enough_to_try_it(texts, labels):
    with warnings.catch_warnings(action="ignore"):
        assert fitted(texts, labels).predict(texts).tolist() == labels


@pytest.mark.parametrize(
    ("preset", "text", "encoder"),
    [
        ("fast", "This is the one", ""),
        ("best", "This is the one", ENGLISH_ENCODER),
        ("best", "좋다", MULTILINGUAL_VECTORS),
    ],
)
def test_a_preset_is_the_ensemble_with_the_languages_encoder(preset, text, encoder):
    config, _ = toys.adapted([text], [], preset, overrides={"train.epochs": 3})
    assert (config.model.name, config.model.pretrained) == ("ensemble", encoder)


@pytest.mark.parametrize("preset", presets.PRESETS)
def test_no_key_turns_a_preset_into_another_model(preset):
    refusals = {}
    for key, value in flat_defaults("transfer").items():
        if key.startswith(("model.", "train.")) and key not in ("model.name", "train.folds"):
            try:
                assert presets.preset_config(preset, None, {key: value}).model.name == "ensemble"
            except UserError as error:
                refusals[key] = str(error)
    assert {"train.batch_size", "train.learning_rate", "model.filters"} < refusals.keys()
    assert all("--config.model.name=letranets" in message for message in refusals.values())


def test_the_best_preset_takes_no_other_model():
    with pytest.raises(UserError, match="leave the preset out"):
        presets.preset_config("best", None, {"model.name": "cnn"})


@pytest.mark.parametrize(
    ("settings", "y", "options", "message"),
    [
        ({"ordinal": True}, ["x", "y"], {}, "must be numbers"),
        ({"ordinal": True}, [[0, 1], [1, 1]], {}, "can't be ordinal"),
        ({"multi_label": True}, ["x", "y"], {}, "labels of text 0 must be a list"),
        ({"multi_label": True}, [[], []], {}, "0 different labels"),
        ({"config": {"model.name": "cnn"}}, [[0, 1], [1, 1]], {}, "leave out model.name"),
        ({"config": {"model.name": "cnn"}}, [0, 1], {"sample_weight": [1, 2]}, "sample_weight"),
        ({}, [0, 1], {"sample_weight": [1]}, "2 texts but 1 weights"),
        ({}, [0, 1], {"sample_weight": [1, np.nan]}, "finite numbers"),
        ({}, [0, 1], {"target_labeled": (["c"], [2])}, "no training text has"),
        ({}, [0, 1], {"target_labeled": ["c"]}, "must be a pair"),
    ],
)
def test_bad_input_is_a_value_error(settings, y, options, message):
    with pytest.raises(ValueError, match=message):
        LengthTransferClassifier(**settings).fit(["a", "b"], y, **options)
