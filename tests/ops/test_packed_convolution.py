import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given

from lengthxfer.ops import convolution, packed_convolution
from tests import toys


@functools.partial(jax.jit, static_argnums=0)
def scores_and_gradients(score, table, kernel, documents):
    def total(table, kernel):
        vectors = table[documents.token_ids] * (documents.token_ids > 0)[:, None]
        scores = score(vectors, kernel, [documents.whole, documents.segments])
        scores = jnp.concatenate(scores)
        return jnp.sin(jnp.where(scores > -jnp.inf, scores, 0)).sum(), scores

    gradients, scores = jax.grad(total, argnums=(0, 1), has_aux=True)(table, kernel)
    return gradients, jnp.stack([scores, total(table, kernel)[1]])  # With and without gradient.


def compute(layout, table, kernel, documents, score=None):
    score = score or (packed_convolution if layout == "packed" else convolution).best_window_scores
    batch = toys.first_shard(toys.large_batcher(layout).documents(documents))
    return scores_and_gradients(score, table, kernel, batch)


@pytest.mark.parametrize("width", [1, 3, 5])
@given(documents=toys.document_lists)
@example(documents=[[[7] * 10] * 3, [[1]], [[]], []])  # Ties, a short text, empty ones.
def test_equals_the_definition_in_values_and_gradients(width, documents):
    random = np.random.default_rng(width)
    table = random.normal(size=(toys.NUM_TOKENS, 6)).astype(np.float32)
    kernel = random.normal(size=(width, 6, 7)).astype(np.float32)
    fast_gradients, fast = compute("packed", table, kernel, documents)
    plain_gradients, plain = compute("bucketed", table, kernel, documents)
    np.testing.assert_allclose(fast, plain, atol=1e-5)
    toys.assert_trees_close(fast_gradients, plain_gradients, 1e-4)
    of_frozen = packed_convolution.best_window_scores_of_frozen
    (_, kernel_gradient), frozen = compute("packed", table, kernel, documents, of_frozen)
    np.testing.assert_allclose(frozen, plain, atol=1e-5)
    np.testing.assert_allclose(kernel_gradient, plain_gradients[1], atol=1e-4)


@pytest.mark.parametrize("layout", toys.LAYOUTS)
def test_padding_never_wins_over_negative_scores(layout):
    table, kernel = np.ones((toys.NUM_TOKENS, 1), np.float32), -np.ones((3, 1, 1), np.float32)
    _, scores = compute(layout, table, kernel, [[[1, 2, 3, 4]]])
    assert (scores[:, 0, 0] == -1).all()  # A window at the edge, over a single token.


def test_a_filter_wider_than_the_gap_is_refused():
    with pytest.raises(ValueError, match="width 6"):
        compute("packed", np.ones((toys.NUM_TOKENS, 1)), np.ones((6, 1, 1)), [[[1]]])
