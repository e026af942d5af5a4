"""MASM+CNN: a CNN on clusters of short reviews, each joined into one text and weakly labelled.

The clusters come from the micro aspect sentiment model (Amplayo and Hwang, 2017).
A review belongs to one cluster. Each pair of nearby words in it draws a sentiment and an
aspect from that cluster, and both its words from that topic. Seed words anchor the sentiments.

The authors integrate the distributions out, and must then visit one pair at a time. Here
they are drawn too. The posterior is the same, and all pairs and reviews are drawn at once.

Further departures:
- The sampler makes 200 sweeps, where the original makes 1,500.
- Clusters are resampled. The released code computes their probabilities and never draws from them.
- The seeds are the training fold's most informative words, since the original lexicon matches few
  of these texts. Source labels only choose them, and decide stopping.

Shapes: D reviews, M pairs, V words, C clusters, T topics (two sentiments times K aspects).
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.data.splits import Fold, LabelledTexts, Splits
from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import cnn_backbone
from lengthxfer.methods.baselines.linear import (
    WORD,
    by_information,
    check_has_words,
    presence,
    texts_with,
)
from lengthxfer.methods.cnns import cnn_on
from lengthxfer.methods.method import Trained

_ASPECTS = 15
_SWEEPS = 200
_MAX_CLUSTERS = 500
_MIN_REVIEWS_PER_CLUSTER = 4
NEGATIVE = 0
POSITIVE = 1
NO_SEED = -1
_WINDOW = 5
_SEEDS_OF_A_SENTIMENT = 30
_MIN_WITH_A_SEED = 5
ASPECT_PRIOR = 0.1
SENTIMENT_PRIOR = 1.0
CLUSTER_PRIOR = 0.1
OWN_SEED_PRIOR, WORD_PRIOR = 0.1, 0.01  # A seed of the other sentiment has 0.


class MasmCnn:
    """Clusters the short texts with MASM, and trains the CNN on the clusters."""

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        if len(splits.classes) > 2 and not splits.ratings:
            raise UserError("masm_cnn needs two classes, or ratings and data.labels=fine")
        check_has_words(config.model.name, splits.labelled.texts)
        self._config, self._splits = config, splits
        texts = [*splits.labelled.texts, *splits.unlabelled_source]
        self._backbone = cnn_backbone(config, splits.segmenter, texts)
        self.checksums = self._backbone.checksums

    def train(self, fold: int, folder: epath.Path) -> Trained:
        clusters = self._clusters(fold)
        labelled = clusters + self._splits.validation(fold)
        folds = [Fold.at(len(clusters.texts), len(labelled.texts))] * len(self._splits.folds)
        splits = dataclasses.replace(self._splits, labelled=labelled, folds=folds)
        cnn = cnn_on(self._backbone, self._config, splits, keep_whole=True).train(fold, folder)
        return Trained.of(cnn.scorer, cnn.history, self._splits, fold)

    def _clusters(self, fold: int) -> LabelledTexts:
        """Returns each cluster's segments, with a label from its share of positive word pairs."""
        splits, classes = self._splits, len(self._splits.classes)
        training = splits.training(fold)
        reviews = splits.segmented([*training.texts, *splits.unlabelled_source])
        seeds = choose_seeds(training.texts, training.labels > (classes - 1) / 2)
        corpus = pair_up(splits.joined(reviews), seeds)
        count = min(_MAX_CLUSTERS, len(reviews) // _MIN_REVIEWS_PER_CLUSTER)
        random = np.random.default_rng([self._config.seed, fold])
        states = sweeps(corpus, count, _ASPECTS, random)
        state = next(itertools.islice(states, _SWEEPS, None))

        used = np.unique(state.cluster_of_review)
        members = (random.permutation(np.flatnonzero(state.cluster_of_review == x)) for x in used)
        texts: list[Any] = [[segment for i in each for segment in reviews[i]] for each in members]
        return LabelledTexts(texts, (classes * state.positive_shares[used]).astype(np.int32))


@dataclasses.dataclass(frozen=True)
class Corpus:
    reviews: int
    review_of_pair: np.ndarray  # [M]
    words_of_pair: np.ndarray  # [2, M]
    seed_of_word: np.ndarray  # [V]


@dataclasses.dataclass(frozen=True)
class State:
    cluster_of_review: np.ndarray  # [D]
    counts_Cx2xK: np.ndarray  # Of pairs, by cluster, sentiment and aspect.

    @property
    def positive_shares(self) -> np.ndarray:
        counts_Cx2 = self.counts_Cx2xK.sum(axis=2) + SENTIMENT_PRIOR
        return np.asarray(counts_Cx2[:, POSITIVE] / counts_Cx2.sum(axis=1))


def choose_seeds(texts: Sequence[str], is_positive_N: np.ndarray) -> dict[str, int]:
    """Picks the most informative words of each sentiment, in any language."""
    vectoriser = presence(longest=1)
    presence_NxV = vectoriser.fit_transform(texts)
    in_all, in_positive = texts_with(presence_NxV), texts_with(presence_NxV[is_positive_N])
    leans_positive = in_positive / in_all > is_positive_N.mean()
    ranked = by_information(presence_NxV, is_positive_N, np.flatnonzero(in_all >= _MIN_WITH_A_SEED))
    words = vectoriser.get_feature_names_out()
    return {
        words[column]: sentiment
        for sentiment in (NEGATIVE, POSITIVE)
        for column in ranked[leans_positive[ranked] == sentiment][:_SEEDS_OF_A_SENTIMENT]
    }


def pair_up(texts: Sequence[str], seeds: dict[str, int]) -> Corpus:
    """Pairs nearby, different words, unless they are seeds of opposite sentiments."""
    by_review = [re.findall(WORD, text.lower()) for text in texts]
    words, ids = np.unique([word for each in by_review for word in each], return_inverse=True)
    seed_V = np.array([seeds.get(word, NO_SEED) for word in words])
    review_of_word = np.repeat(np.arange(len(texts)), [len(each) for each in by_review])
    starts = [np.arange(len(ids) - gap) for gap in range(1, _WINDOW + 1)]
    left = np.concatenate(starts)
    right = np.concatenate([each + gap for gap, each in enumerate(starts, 1)])
    is_mixed = (seed_V[ids[left]] + seed_V[ids[right]]) == NEGATIVE + POSITIVE
    kept = (review_of_word[left] == review_of_word[right]) & (ids[left] != ids[right]) & ~is_mixed
    return Corpus(
        len(texts), review_of_word[left[kept]], ids[np.stack([left, right])[:, kept]], seed_V
    )


def sweeps(
    corpus: Corpus, clusters: int, aspects: int, random: np.random.Generator
) -> Iterator[State]:
    """Yields the states of a Gibbs sampler, without end."""
    review_M, words_2xM, topics = corpus.review_of_pair, corpus.words_of_pair, 2 * aspects
    seed_V, sentiment_Tx1 = corpus.seed_of_word, np.arange(topics)[:, None] // aspects
    prior_TxV = np.where(seed_V == NO_SEED, WORD_PRIOR, OWN_SEED_PRIOR * (seed_V == sentiment_Tx1))

    seed_M = seed_V[words_2xM].max(axis=0)
    sentiment_M = np.where(seed_M == NO_SEED, random.integers(2, size=len(seed_M)), seed_M)
    topic_M = sentiment_M * aspects + random.integers(aspects, size=len(seed_M))
    cluster_D = random.integers(clusters, size=corpus.reviews)
    while True:
        counts_Cx2xK = _count(cluster_D[review_M], topic_M, clusters, topics).reshape(
            -1, 2, aspects
        )
        yield State(cluster_D, counts_Cx2xK)

        words_TxV = _dirichlet(_count(topic_M, words_2xM, *prior_TxV.shape) + prior_TxV, random)
        sentiments_Cx2 = _dirichlet(counts_Cx2xK.sum(axis=2) + SENTIMENT_PRIOR, random)
        aspects_Cx2xK = _dirichlet(counts_Cx2xK + ASPECT_PRIOR, random)
        topics_CxT = (sentiments_Cx2[..., None] * aspects_Cx2xK).reshape(clusters, topics)
        sizes_C = _dirichlet(np.bincount(cluster_D, minlength=clusters) + CLUSTER_PRIOR, random)

        counts_DxT = _count(review_M, topic_M, corpus.reviews, topics)
        chances_D, chances_M = (random.random(len(x), np.float32) for x in (cluster_D, topic_M))
        cluster_D = np.asarray(
            _draw_clusters(counts_DxT, _log(topics_CxT), _log(sizes_C), chances_D)
        )
        topic_M = np.asarray(
            _draw_topics(topics_CxT, cluster_D[review_M], words_TxV.T, words_2xM, chances_M)
        )


@jax.jit
def _draw_clusters(
    counts_DxT: jax.Array, log_topics_CxT: jax.Array, log_sizes_C: jax.Array, chances_D: jax.Array
) -> jax.Array:
    scores_DxC = jnp.matmul(counts_DxT, log_topics_CxT.T, precision="highest") + log_sizes_C
    return _draw(jax.nn.softmax(scores_DxC), chances_D)


@jax.jit
def _draw_topics(
    topics_CxT: jax.Array,
    cluster_M: jax.Array,
    words_VxT: jax.Array,
    words_2xM: jax.Array,
    chances_M: jax.Array,
) -> jax.Array:
    weights_MxT = topics_CxT[cluster_M] * words_VxT[words_2xM[0]] * words_VxT[words_2xM[1]]
    return _draw(weights_MxT, chances_M)


def _draw(weights_NxK: jax.Array, chances_N: jax.Array) -> jax.Array:
    """Draws a column for each row, in proportion to its weight, from a uniform number in [0, 1)."""
    # As a product, since a CPU takes several times as long over `cumsum`.
    totals_NxK = jnp.matmul(weights_NxK, jnp.tri(weights_NxK.shape[1]).T, precision="highest")
    return (totals_NxK[:, :-1] <= chances_N[:, None] * totals_NxK[:, -1:]).sum(axis=1)


def _count(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    cells = (rows.astype(np.int64) * width + columns).ravel()
    return np.bincount(cells, minlength=height * width).reshape(height, width)


def _dirichlet(concentrations: np.ndarray, random: np.random.Generator) -> np.ndarray:
    draws = random.standard_gamma(concentrations)
    return np.asarray(draws / np.maximum(draws.sum(axis=-1, keepdims=True), 1e-300))


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(probabilities, 1e-300)))
