"""The ensemble's parts against their plain definitions."""

import itertools
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import sparse
from sklearn.linear_model import Ridge

from lengthxfer.calibration.stacking import Stack, fit_stack
from lengthxfer.methods.baselines.linear import logistic_regression
from lengthxfer.methods.ridge import ridge
from lengthxfer.text.ngrams import NgramIndex
from tests import toys


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_each_ridge_regression_is_scikit_learns(kind):
    random = np.random.default_rng(0)
    features = (random.normal(size=(30, 12)) * (random.random((30, 12)) < 0.5)).astype(np.float32)
    targets, weights = random.normal(size=(30, 70)), random.integers(3, size=(30, 70))
    targets[:, 3] = 0
    found = ridge(kind(features), targets, weights, 2.0)
    for k in 0, 3, 69:
        expected = Ridge(2.0, fit_intercept=False).fit(features, targets[:, k], weights[:, k])
        np.testing.assert_allclose(found[:, k], expected.coef_, atol=2e-3)


def test_naive_bayes_moves_weight_to_the_feature_that_matters():
    features = (np.random.default_rng(0).random((40, 60)) < 0.5).astype(np.float32)
    problem = features, features[:, :1] - 0.5, np.ones((40, 1)), 20.0
    plain, sparser = (ridge(*problem, naive_bayes=x)[:, 0] for x in (False, True))
    assert plain[0] + 0.1 < sparser[0] < 1
    assert np.abs(sparser[1:]).sum() < np.abs(plain[1:]).sum()


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_stack_without_a_prior_is_a_logistic_regression(multi_label):
    random = np.random.default_rng(0)
    scores, weights = random.normal(size=(200, 2)), random.random(200)
    labels = scores @ [1, 2] + random.logistic(size=200) > 0.5
    expected = logistic_regression(1e9, tol=1e-8).fit(scores, labels, weights)
    columns, truth = scores.T[..., None], labels[:, None].astype(float)
    if not multi_label:
        columns, truth = columns * [0, 1], np.hstack([1 - truth, truth])
    start = Stack(np.ones(2), np.zeros(truth.shape[1]))
    found = fit_stack(
        columns, truth, weights, start, deviations=(1e4, 1e4), multi_label=multi_label
    )
    np.testing.assert_allclose(found.weights_K, expected.coef_[0], atol=1e-2)
    bias = found.bias_C[0] if multi_label else np.diff(found.bias_C)[0]
    assert bias == pytest.approx(expected.intercept_[0], abs=1e-2)


@given(toys.document_lists.filter(any), strategies.lists(toys.token_lists, min_size=1, max_size=4))
def test_a_sentences_ngrams_are_its_distinct_tokens_and_pairs_by_their_idf(documents, probes):
    def ngrams(ids):
        return {*((x,) for x in ids), *itertools.pairwise(ids)}

    sentences = [np.array(ids, int) for document in documents for ids in document]
    text_of = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    with mock.patch("lengthxfer.text.ngrams._FEWEST_FOR_A_PAIR", 2):
        is_source = np.ones(len(documents), bool)
        index = NgramIndex.of(sentences, text_of, is_source, toys.NUM_TOKENS, 999)
    last_text = {tuple(ids): text for ids, text in zip(sentences, text_of, strict=True)}
    in_distinct = Counter(
        x for x, _ in {(x, y) for ids, y in last_text.items() for x in ngrams(ids)}
    )
    in_text, count = [set().union(*map(ngrams, each)) for each in documents], len(documents)
    probes = probes + [each.tolist() for each in sentences]
    found = index([np.array(ids, int) for ids in probes])
    for number, ids in enumerate(probes):
        counts = [(sum(x in text for text in in_text), x) for x in ngrams(ids)]
        texts = np.array([n if len(x) == 1 or in_distinct[x] >= 2 else 0 for n, x in counts])
        idf = np.log((count + 2) / (texts + 1))
        expected = np.sort(idf / (np.linalg.norm(idf) or 1))
        np.testing.assert_allclose(
            np.sort(found.value_G[found.sentence_G == number]), expected, 1e-5
        )
