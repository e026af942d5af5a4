import numpy as np
import pytest
from scipy.special import softmax

from lengthxfer.calibration.calibrate import shortage
from lengthxfer.calibration.rescaling import fit_rescaling, lie_on_a_scale, pseudo_texts


def scores(counts, seed, gap=3.0, scale=1.0, drift=0.0):
    """Probabilities and labels from Gaussian classes, after a drift towards the first class."""
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), len(counts)))
    logits = scale * (gap * np.eye(len(counts))[labels] + noise)
    logits[:, 0] += drift
    return softmax(logits, axis=1), labels


def rating_scores(counts, seed, noise, scale=1.0):
    """The Bayes classifier of ratings that are seen through noise."""
    labels, ratings = np.repeat(np.arange(5), counts), np.arange(5) - 2
    seen = scale * (labels - 2 + np.random.default_rng(seed).normal(0, noise, len(labels)))
    return softmax(-((seen[:, None] - ratings) ** 2) / (2 * max(noise, 0.5) ** 2), axis=1), labels


def accuracy(probabilities, labels):
    return np.mean(probabilities.argmax(axis=1) == labels)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ([300, 200], [600, 400]),
        ([300, 200], [150, 850]),
        ([200, 200, 200], [400, 400, 400]),
        ([200, 200, 200], [100, 800, 300]),
    ],
)
def test_a_drift_is_undone_whether_or_not_the_shares_differ(source, target):
    pool, truth = scores(target, 1, scale=0.5, drift=2)
    calibration = fit_rescaling(*scores(source, 0), pool, ratings=False)
    assert accuracy(pool, truth) < 0.8
    assert accuracy(calibration(pool), truth) > accuracy(*scores(target, 1)) - 0.02
    np.testing.assert_allclose(calibration.shares, np.divide(target, sum(target)), atol=0.04)
    np.testing.assert_allclose(calibration(pool[:1]), calibration(pool)[:1], rtol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_run_together_are_not_taken_for_one_class(seed):
    pool, truth = scores([800, 800], seed + 1, gap=0.8, scale=0.5, drift=0.3)
    calibration = fit_rescaling(*scores([200, 200], 0, gap=2), pool, ratings=False)
    assert calibration.shares == (0.5, 0.5)
    assert accuracy(calibration(pool), truth) > 0.68


def test_one_clump_is_one_class_if_the_answers_say_so():
    pool, truth = scores([1560, 40], 1, gap=2)
    calibration = fit_rescaling(*scores([200, 200], 0, gap=2), pool, ratings=False)
    assert accuracy(calibration(pool), truth) > 0.95


def test_weak_scores_keep_the_sources_shares_unless_others_are_given():
    held_out, (pool, _) = scores([300, 200], 0, gap=0.5), scores([500, 500], 1, gap=0.5, drift=1)
    for given, wanted in (None, 0.4), (np.array([1, 3]), 0.75), (np.array([1, 0]), 0):
        calibration = fit_rescaling(*held_out, pool, ratings=False, prior_C=given)
        assert sum(calibration.shares) == pytest.approx(1, abs=1e-12)
        assert calibration(pool).argmax(axis=1).mean() == pytest.approx(wanted, abs=0.01)


def test_class_weights_still_count():
    held_out, (pool, _) = scores([450, 50], 0, gap=1), scores([900, 100], 1, gap=1)
    weighted = fit_rescaling(*held_out, pool, ratings=False, class_weights_C=np.array([1, 9]))
    assert weighted(pool).argmax(axis=1).mean() > 0.3


def test_ratings_are_spread_out_only_as_far_as_the_scores_can_be_trusted():
    squeezed, truth = rating_scores([200] * 5, 1, noise=0.3, scale=0.4)
    calibration = fit_rescaling(*rating_scores([80] * 5, 0, 0.5), squeezed, ratings=True)
    assert accuracy(squeezed, truth) < 0.4 < 0.7 < accuracy(calibration(squeezed), truth)

    middling, truth = rating_scores([0, 50, 900, 50, 0], 1, noise=3, scale=0.5)
    calibration = fit_rescaling(*rating_scores([80] * 5, 0, 3), middling, ratings=True)
    assert accuracy(middling, truth) < 0.4 < 0.7 < accuracy(calibration(middling), truth)


@pytest.mark.parametrize("length_explains_it", [False, True])
def test_higher_ratings_are_believed_unless_length_alone_raises_the_scores(length_explains_it):
    held_out, labels = rating_scores([100] * 5, 0, noise=1)
    raised, _ = rating_scores([200] * 5, 1, noise=1)
    raised = softmax(np.log(raised) + 0.8 * np.arange(5), axis=1)
    pseudo = raised[::3] if length_explains_it else held_out
    calibration = fit_rescaling(held_out, labels, raised, ratings=True, pseudo_QxC=pseudo)
    mean = calibration(raised).argmax(axis=1).mean()
    assert mean == pytest.approx(2 if length_explains_it else 2.5, abs=0.15)


def test_numbered_classes_are_not_taken_for_ratings():
    assert lie_on_a_scale(*rating_scores([80] * 5, 0, noise=1))
    assert not any(lie_on_a_scale(*scores([80] * count, 0)) for count in (2, 3, 5))


@pytest.mark.parametrize("ratings", [False, True])
def test_a_model_that_learnt_nothing_stays_finite(ratings):
    flat = np.full((120, 3), 1 / 3)
    calibration = fit_rescaling(flat, np.arange(120) % 3, flat, ratings=ratings)
    assert np.isfinite(calibration(scores([5] * 3, 0)[0])).all()


def test_too_few_texts_are_named():
    assert shortage(100, np.arange(9) % 3, "abc") is None
    assert shortage(100, np.array([0] * 7 + [1, 2]), "abc") is None  # A rare class is no obstacle.
    assert "needs 100 texts, and has 99" in shortage(99, np.arange(9) % 3, "abc")
    assert "has none of 'd'" in shortage(100, np.arange(76) % 3, "abcd")


def test_pseudo_texts_have_the_other_length():
    labels = np.arange(20) % 2
    longer = pseudo_texts([[[x]] for x in labels], labels, "short_to_long", (0,))
    assert {len(document) for document in longer} == set(range(2, 17))
    assert np.mean([abs(np.mean(document) - 0.5) for document in longer]) > 0.3
    shorter = pseudo_texts([[[1], [2]], [[3]]], labels[:2], "long_to_short", (0,))
    assert {str(document) for document in shorter} == {"[[1]]", "[[2]]", "[[3]]"}
