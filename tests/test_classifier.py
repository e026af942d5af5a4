import pickle

import numpy as np
import pandas
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.utils import estimator_checks

import lengthxfer
from lengthxfer import LengthTransferClassifier
from lengthxfer.cli import main
from lengthxfer.data import arrays
from tests import toys

CNN = toys.OWN_SETTINGS | {"model.name": "cnn"}
TEXTS, RATINGS = toys.raw_reviews(90, labels=(10, 2, 1))


@pytest.fixture(scope="module")
def fitted():
    frame = pandas.DataFrame(
        {"text": [*TEXTS, None], "stars": [*RATINGS, 1]}, index=range(91, 0, -1)
    )
    with pytest.warns(UserWarning, match="skipped 1 blank"):
        return LengthTransferClassifier(config=CNN).fit(frame["text"], frame["stars"])


def test_labels_keep_their_type_and_texts_come_in_any_container(fitted):
    assert fitted.classes_.tolist() == [1, 2, 10]
    column = pandas.Series(TEXTS, dtype="string")
    for texts in TEXTS, iter(TEXTS), np.array(TEXTS), column, column.to_frame():
        assert fitted.predict(texts).tolist() == RATINGS
    assert fitted.predict_proba([]).shape == (0, 3)
    with pytest.warns(UserWarning, match="3 blank texts"):
        np.testing.assert_allclose(fitted.predict_proba(["", np.nan, pandas.NA]), 1 / 3)


def test_a_pickle_and_a_moved_folder_answer_alike(fitted, tmp_path, capfd):
    expected = fitted.predict_proba(TEXTS)
    fitted.save(tmp_path / "a" / "model")
    (tmp_path / "a").rename(tmp_path / "b")
    for copy in pickle.loads(pickle.dumps(fitted)), lengthxfer.load(tmp_path / "b" / "model"):
        np.testing.assert_array_equal(copy.predict_proba(TEXTS), expected)
        assert copy.predict(TEXTS).tolist() == RATINGS
        assert copy.explain(["Awful. Passable."]) == fitted.explain(["Awful. Passable."])
    test = toys.write_table(tmp_path / "a.csv", text=TEXTS[:4], label=["10.0", 2, 2, 10])
    assert main(["evaluate", f"{tmp_path}/b/model", test]) == 0
    assert "RMSE 0.500" in capfd.readouterr().out


def test_it_clones_and_cross_validates_in_a_pipeline(fitted):
    fresh = pickle.loads(pickle.dumps(clone(fitted)))
    assert is_classifier(fresh)
    assert fresh.get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        fresh.predict(TEXTS)
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), fresh)
    assert (
        cross_val_score(pipeline, np.array(TEXTS), RATINGS, cv=2, error_score="raise").min() > 0.9
    )


def test_classes_are_in_scikit_learns_order_and_its_conventions_hold(tmp_path):
    texts, labels = toys.raw_reviews(90, labels=("2", "10"))
    config = CNN | {"train.epochs": np.int64(12)}
    model = LengthTransferClassifier(config=config, random_state=np.random.RandomState(0))
    model.fit(texts, labels).save(tmp_path / "model")
    loaded = lengthxfer.load(tmp_path / "model")
    for each in model, loaded:
        assert each.classes_.tolist() == ["10", "2"]
        assert get_scorer("roc_auc")(each, texts, labels) == 1
    calibrated = CalibratedClassifierCV(FrozenEstimator(loaded)).fit(texts, labels)
    assert calibrated.predict(texts).tolist() == labels
    again = clone(loaded).fit(texts, labels)
    np.testing.assert_array_equal(again.predict_proba(texts), model.predict_proba(texts))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learns_own_checks_that_need_no_numeric_features(check):
    check("LengthTransferClassifier", LengthTransferClassifier())


def test_score_matches_labels_in_another_case():
    texts, labels = toys.raw_reviews(90, labels=("bad", "good"))
    model = LengthTransferClassifier(config=CNN).fit(texts, labels)
    assert model.score(texts, [label.upper() for label in labels]) == 1


def test_noise_gets_a_warning_and_class_weights_shift_the_answers():
    texts, _ = toys.raw_reviews(200, labels=["any"])
    labels = ["rare" if index % 5 == 0 else "common" for index in range(200)]
    shares = []
    for weights in None, {"rare": 40}:
        with pytest.warns(UserWarning, match="learnt little or nothing"):
            model = LengthTransferClassifier(class_weight=weights, config=CNN).fit(texts, labels)
        shares.append(np.mean(model.predict(texts) == "rare"))
    assert shares[0] < 0.2 < 0.7 < shares[1]


@pytest.mark.parametrize(
    ("settings", "texts", "labels", "message"),
    [
        ({"config": {"model.name": "milnet"}}, ["a", "b"], [0, 1], "trains on long texts"),
        ({}, "one text", ["a"], "must be a list"),
        ({}, ["a", "b"], ["x"], "2 texts but 1 labels"),
        ({}, ["a", 3], ["x", "y"], "text 1 is of type int"),
        ({}, np.array([["a", "b"]] * 2), ["x", "y"], "one column"),
        ({}, ["a", "b"], ["x", None], "label 1 is missing"),
        ({}, ["a", "b"], ["x", 1], "mix strings and numbers"),
        ({}, ["a", "b"], [["x"], ["x", "y"]], "multi-label"),
        ({}, ["a", "b"], ["x", "x"], "two or more classes"),
        ({}, ["a"] * 30, np.linspace(0, 1, 30), "30 different labels"),
        ({}, ["x" * 20_000_001, "b"], ["x", "y"], "over the limit"),
        ({"config": {"train.epochs": "3"}}, ["a", "b"], ["x", "y"], "takes values like 10"),
        ({"class_weight": "even"}, ["a", "b"], ["x", "y"], "'balanced'"),
    ],
)
def test_bad_input_is_a_value_error(settings, texts, labels, message):
    with pytest.raises(ValueError, match=message):
        LengthTransferClassifier(**settings).fit(texts, labels)


def plain(**settings):
    """The default preset without its vectors, which takes a fraction of a second."""
    return LengthTransferClassifier(config={"model.vectors": "random"}, **settings)


def test_two_columns_of_labels_get_their_area_under_the_curve():
    texts, sets = toys.tagged(60)
    y = MultiLabelBinarizer().fit_transform(sets)[:, :2]
    assert get_scorer("roc_auc")(plain().fit(texts, y), texts, y) > 0.9
    assert not hasattr(plain(), "decision_function")


def test_one_hot_labels_get_one_label_each_under_any_global_settings(tmp_path):
    texts, labels = toys.raw_reviews(60, labels=("z", "a", "m"))
    y = pandas.get_dummies(pandas.Categorical(labels, ["z", "unused", "a", "m"]))
    with config_context(enable_metadata_routing=True, transform_output="pandas"):
        model = plain().fit(texts, y)
    model.save(tmp_path / "model")
    for each in model, pickle.loads(pickle.dumps(model)), lengthxfer.load(tmp_path / "model"):
        assert each.classes_.tolist() == ["z", "unused", "a", "m"]
        np.testing.assert_array_equal(each.predict(texts), y)
        assert each.predict(["12345", texts[0] + texts[1]]).sum(axis=1).tolist() == [1, 1]
        assert not each.predict_proba(texts)[:, 1].any()
    assert model.score(texts[:2], [y.iloc[0].tolist(), [1, 0, 1, 0]]) == 0.5


def test_one_hot_labels_are_sets_if_declared_or_if_a_target_text_has_two():
    texts, y = ["a", "b"], np.eye(2)
    for given in y, y.tolist(), sparse.csr_array(y):
        assert arrays.own_texts(texts, given, None, None, None, False).labels == [0, 1]
    assert arrays.own_texts(texts, y, None, None, None, True).classes == [0, 1]
    assert arrays.own_texts(texts, y, None, (["c"], [[1, 1]]), None, False).classes == [0, 1]
