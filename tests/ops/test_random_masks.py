import jax
import numpy as np
import pytest

from lengthxfer.ops.random_masks import bernoulli_rows


@pytest.mark.parametrize(
    ("generator", "probability"), [("threefry2x32", 0.5), ("threefry2x32", 0.9), ("rbg", 0.9)]
)
def test_masks_are_those_of_jax(generator, probability):
    keys = jax.random.split(jax.random.key(7, impl=generator), 5)
    expected = jax.vmap(lambda key: jax.random.bernoulli(key, probability, (3, 700)))(keys)
    np.testing.assert_array_equal(bernoulli_rows(keys, probability, (3, 700)), expected)
