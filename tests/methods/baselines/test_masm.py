import itertools

import numpy as np
import pytest
from scipy.special import gammaln
from sklearn.metrics import adjusted_rand_score

from lengthxfer.methods.baselines import masm


def test_pairs_are_near_different_in_one_review_and_of_one_sentiment():
    corpus = masm.pair_up(["a b a, c d e f", "G", "h I"], {"b": masm.NEGATIVE, "c": masm.POSITIVE})
    pairs = ["abcdefghi"[x] + "abcdefghi"[y] for x, y in corpus.words_of_pair.T]
    wanted = "ab ac ad ae ba bd be bf ac ad ae af cd ce cf de df ef hi"
    assert sorted(pairs) == sorted(wanted.split())
    assert [x for x, pair in zip(corpus.review_of_pair, pairs, strict=True) if pair == "hi"] == [2]
    assert not masm.pair_up(["!", "?"], {}).review_of_pair.size


def test_it_recovers_planted_clusters_and_their_sentiments():
    random = np.random.default_rng(0)
    groups = np.arange(160) % 4  # Two subjects, times two sentiments.
    texts = [
        " ".join(
            [f"group{group}word{x}" for x in random.integers(8, size=6)]
            + [["bad", "good"][group % 2]] * (index < 80)  # Half of them have no seed.
        )
        for index, group in enumerate(groups)
    ]
    seeds = masm.choose_seeds([text.split()[-1] for text in texts[:80]], groups[:80] % 2 == 1)
    assert seeds == {"bad": masm.NEGATIVE, "good": masm.POSITIVE}
    states = masm.sweeps(masm.pair_up(texts, seeds), 16, 4, random)
    state = next(itertools.islice(states, 150, None))
    assert adjusted_rand_score(groups, state.cluster_of_review) > 0.8
    is_positive = state.positive_shares[state.cluster_of_review] > 0.5
    assert np.mean(is_positive == groups % 2) > 0.95


def test_it_draws_from_the_posterior_of_the_collapsed_model(monkeypatch):
    """Small enough to add up every state, with priors under which the chain mixes quickly."""
    monkeypatch.setattr(masm, "WORD_PRIOR", 0.3)
    monkeypatch.setattr(masm, "OWN_SEED_PRIOR", 1.0)
    corpus = masm.pair_up(["good a", "a b", "a b"], {"good": masm.POSITIVE})
    word_priors = np.array([[0.3, 0.3, 1e-300]] * 2 + [[0.3, 0.3, 1.0]] * 2)

    def evidence(counts, prior):
        prior = np.broadcast_to(prior, counts.shape)
        rows = gammaln(prior.sum(-1)) - gammaln((prior + counts).sum(-1))
        return rows.sum() + (gammaln(prior + counts) - gammaln(prior)).sum()

    def statistics(clusters, counts_Cx2xK):
        return [
            clusters[0] == clusters[1],
            clusters[1] == clusters[2],
            counts_Cx2xK[:, 1].sum() / 3,
        ]

    weights, values = [], []
    for clusters in itertools.product(range(2), repeat=3):
        for topics in itertools.product(range(4), repeat=3):
            pairs, words = np.zeros((2, 4)), np.zeros((4, 3))
            np.add.at(pairs, (np.take(clusters, corpus.review_of_pair), topics), 1)
            np.add.at(words, (np.array(topics), corpus.words_of_pair), 1)
            pairs = pairs.reshape(2, 2, 2)
            weights.append(
                evidence(np.bincount(clusters, minlength=2), masm.CLUSTER_PRIOR)
                + evidence(pairs.sum(axis=2), masm.SENTIMENT_PRIOR)
                + evidence(pairs, masm.ASPECT_PRIOR)
                + evidence(words, word_priors)
            )
            values.append(statistics(clusters, pairs))
    states = itertools.islice(masm.sweeps(corpus, 2, 2, np.random.default_rng(0)), 8000)
    drawn = np.mean([statistics(x.cluster_of_review, x.counts_Cx2xK) for x in states], axis=0)
    assert drawn == pytest.approx(np.average(values, axis=0, weights=np.exp(weights)), abs=0.025)
