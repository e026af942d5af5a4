import numpy as np
import pytest
import sklearn.metrics

from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from tests import toys


def test_two_classes_get_accuracy_and_auc():
    positive = np.array([0.1, 0.6, 0.4, 0.9])
    scores = metrics.score(np.stack([1 - positive, positive], axis=1), np.array([0, 0, 1, 1]))
    assert scores == {"accuracy": 0.5, "auc": 0.75}


def test_auc_tells_apart_probabilities_that_round_to_one():
    probabilities = np.array([[1e-10, 1], [1e-20, 1]], np.float32)
    assert metrics.score(probabilities, np.array([0, 1]))["auc"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_auc_and_log_loss_are_scikit_learns_even_with_ties(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(1, 4, (60, 3))
    probabilities, labels = scores / scores.sum(axis=1, keepdims=True), np.arange(60) % 3
    expected = sklearn.metrics.roc_auc_score(labels, probabilities, multi_class="ovr")
    found = metrics.scores(["auc"], labels, labels, 3, evidence_NxC=probabilities)
    assert found == {"auc": pytest.approx(expected)}
    expected = sklearn.metrics.log_loss(labels, probabilities)
    assert metrics.log_loss(probabilities, labels) == pytest.approx(expected)


def test_texts_of_one_class_have_no_auc():
    assert metrics.score(np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([1, 1])) == {"accuracy": 0.5}


def test_ratings_get_the_rmse_of_the_likeliest_class():
    scores = metrics.score(np.eye(5)[[0, 4, 2, 2]], np.array([0, 0, 2, 2]), ratings=True)
    assert scores == {"accuracy": 0.75, "rmse": 2.0}


def test_the_rmse_is_of_the_expected_ratings_if_there_are_any():
    arguments, ratings = (["rmse"], np.array([0, 2]), np.array([0, 1]), 3), np.array([1, 2, 10])
    assert metrics.scores(*arguments, ratings_C=ratings) == {"rmse": pytest.approx(32**0.5)}
    assert metrics.scores(*arguments, ratings_C=ratings, expected_N=np.array([2, 9])) == {"rmse": 1}


def test_a_class_that_neither_occurs_nor_is_predicted_counts_in_no_mean():
    names = ["macro_f1", "micro_f1", "balanced_accuracy"]
    true, predicted = np.array([0, 0, 1]), np.array([0, 2, 1])
    found = metrics.scores(names, true, predicted, 4)
    assert found == pytest.approx({"macro_f1": 5 / 9, "balanced_accuracy": 3 / 4})
    found = metrics.scores(names, *np.eye(4, dtype=bool)[[true, predicted]], 4)
    assert found == pytest.approx({"macro_f1": 5 / 9, "micro_f1": 2 / 3})


def test_a_lone_label_is_scored_by_the_texts_that_have_it():
    true, predicted = np.array([[1, 1, 0, 0, 0], [1, 0, 0, 0, 0]], bool)[..., None]
    assert metrics.scores(["macro_f1"], true, predicted, 1) == {"macro_f1": pytest.approx(2 / 3)}


def test_the_best_constant_may_differ_by_metric():
    constant = metrics.best_constant(np.array([0, 0, 3, 4]), 5, ratings=True)
    assert constant == pytest.approx({"accuracy": 0.5, "rmse": np.sqrt(13 / 4)})


def test_published_baggedcnn_on_korean_ratings_is_a_constant_answer(real_data):
    data = toys.transfer_data("mov_ko", "short_to_long", "fine", "test")
    published = published_scores("bagged_cnn", "mov_ko", "short_to_long", "fine")
    always_four = np.tile(np.eye(5)[3], (400, 1))
    assert metrics.score(always_four, data.scored.labels, ratings=True) == pytest.approx(
        published, abs=5e-4
    )
