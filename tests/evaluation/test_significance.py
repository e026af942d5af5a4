import numpy as np
import pytest

from lengthxfer.evaluation import metrics


@pytest.mark.parametrize("classes", [2, 5, 14])
def test_stored_errors_give_back_the_metrics(classes):
    random = np.random.default_rng(classes)
    probabilities, labels = random.random((50, classes)), random.integers(classes, size=50)
    errors = metrics.encode_errors(probabilities.argmax(axis=1), labels, ratings=True)
    scores = metrics.score(probabilities, labels, ratings=True)
    accuracy, rmse = (metrics.text_losses([errors], name).mean() for name in scores)
    assert (1 - accuracy, rmse**0.5) == pytest.approx(list(scores.values()))


def test_the_p_value_is_students():
    # Differences 1, 2, 3 have t = 2 * sqrt(3), and two degrees of freedom have a closed form.
    p_value = metrics.paired_p_value(np.array([5.0, 2, 4]), np.array([4.0, 0, 1]))
    assert p_value == pytest.approx(1 - (12 / 14) ** 0.5)
    assert metrics.paired_p_value(np.ones(4), np.ones(4)) == 1
    assert metrics.paired_p_value(np.ones(4), np.zeros(4)) == 0


def test_equally_good_systems_differ_as_seldom_as_the_level_says():
    random = np.random.default_rng(0)
    # Each system has its own hard texts, on which all its folds tend to fail together.
    failing = random.random((400, 2, 5, 200)) < random.beta(0.3, 0.9, (400, 2, 1, 200))
    p_values = [metrics.paired_p_value(*pair.mean(axis=1)) for pair in failing]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.075
