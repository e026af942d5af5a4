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
    assert metrics.auc(probabilities, np.eye(3)[labels] > 0) == {"auc": pytest.approx(expected)}
    expected = sklearn.metrics.log_loss(labels, probabilities)
    assert metrics.log_loss(probabilities, labels) == pytest.approx(expected)


def test_texts_of_one_class_have_no_auc():
    assert metrics.score(np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([1, 1])) == {"accuracy": 0.5}


def test_ratings_get_the_rmse_of_the_likeliest_class():
    scores = metrics.score(np.eye(5)[[0, 4, 2, 2]], np.array([0, 0, 2, 2]), ratings=True)
    assert scores == {"accuracy": 0.75, "rmse": 2.0}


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
