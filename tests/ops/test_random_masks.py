import jax
import numpy as np
import pytest

from lengthxfer.ops.random_masks import bernoulli_rows


@pytest.mark.parametrize("probability", [0.5, 0.9])
def test_masks_are_those_of_jax(probability):
    keys = jax.random.split(jax.random.key(7), 5)
    expected = [jax.random.bernoulli(key, probability, (3, 700)) for key in keys]
    np.testing.assert_array_equal(bernoulli_rows(keys, probability, (3, 700)), expected)


def test_another_generator_gives_different_rows_at_the_right_rate():
    masks = bernoulli_rows(jax.random.split(jax.random.key(7, impl="rbg"), 2), 0.9, (5000,))
    np.testing.assert_allclose(masks.mean(axis=1), 0.9, atol=0.02)
    assert np.mean(masks[0] != masks[1]) == pytest.approx(2 * 0.9 * 0.1, abs=0.03)


def test_only_a_cpu_takes_the_hand_written_generator():
    def program(platform):
        keys = jax.random.split(jax.random.key(0), 2)
        traced = bernoulli_rows.trace(keys, 0.5, (8,))
        return traced.lower(lowering_platforms=(platform,)).as_text()

    assert "optimization_barrier" in program("cpu")
    assert "optimization_barrier" not in program("tpu")
