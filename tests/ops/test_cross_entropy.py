import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lengthxfer.ops.cross_entropy import linear_cross_entropy
from lengthxfer.ops.products import matmul
from tests import toys


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-4), (jnp.bfloat16, 0.05)])
def test_blocks_give_the_plain_values_and_gradients(dtype, tolerance):
    random, labels = np.random.default_rng(0), np.array([[0, 8191, 8192], [39_999, 7, -1]])
    states, table, bias = (random.normal(size=x) for x in [(2, 3, 4), (40_000, 4), 40_000])
    bias += 100  # Whose exponential overflows.

    def plain(states, table, bias, labels):
        return optax.softmax_cross_entropy_with_integer_labels(states @ table.T + bias, labels)

    def value_and_gradients(form, dtype):
        def losses(states, table, bias):
            return jnp.where(labels >= 0, form(states.astype(dtype), table, bias, labels), 0)

        values, backward = jax.vjp(losses, states, table, bias)
        return values, backward(jnp.linspace(0.5, 1, 6).reshape(2, 3))

    run = jax.jit(value_and_gradients, static_argnums=(0, 1))
    toys.assert_trees_close(run(linear_cross_entropy, dtype), run(plain, jnp.float32), tolerance)


def test_a_bfloat16_product_is_not_rounded_to_bfloat16():
    assert float(matmul(jnp.ones(257, jnp.bfloat16), jnp.ones(257))) == 257
