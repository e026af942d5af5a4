import jax
import numpy as np
import optax
import pytest

from lengthxfer.training import optimizers


def test_follows_zeilers_rule_and_limits_only_the_heads():
    random = np.random.default_rng(0)
    start = random.normal(size=(5, 3)) * [0.1, 1, 4]
    params = {"lone_head": {"kernel": start}, "other_head": {"kernel": start}}
    optimizer = optimizers.adadelta(1.0, max_norm=3.0, heads=["lone_head"])
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    free, limited, squared_gradient, squared_update = start, start, 0, 0
    for gradient in random.normal(size=(20, 5, 3)):
        updates, state = update(jax.tree.map(lambda _, g=gradient: g, params), state, params)
        params = optax.apply_updates(params, updates)

        squared_gradient = 0.95 * squared_gradient + 0.05 * gradient**2
        change = -np.sqrt((squared_update + 1e-6) / (squared_gradient + 1e-6)) * gradient
        squared_update = 0.95 * squared_update + 0.05 * change**2
        free, limited = free + change, limited + change
        limited = limited * np.minimum(1, 3 / np.linalg.norm(limited, axis=0))
    assert np.linalg.norm(free, axis=0).max() > 3
    np.testing.assert_allclose(params["other_head"]["kernel"], free, atol=1e-5)
    np.testing.assert_allclose(params["lone_head"]["kernel"], limited, atol=1e-5)


def test_adam_decays_its_rate_and_penalises_only_heads_as_keras_does():
    params = {"lone_head": {"kernel": np.ones((1, 1)), "bias": np.ones(1)}}
    optimizer = optimizers.adam(0.1, decay=0.5, l2=1.0, heads=["lone_head"])
    state = optimizer.init(params)
    for step in range(3):
        gradients = {"lone_head": {"kernel": -np.ones((1, 1)), "bias": -np.ones(1)}}
        updates, state = optimizer.update(gradients, state, params)
        # Under a constant gradient, Adam moves by its rate. The penalty adds 2 to the -1.
        rate = 0.1 / (1 + 0.5 * step)
        assert updates["lone_head"]["bias"][0] == pytest.approx(rate, rel=1e-4)
        assert updates["lone_head"]["kernel"][0, 0] == pytest.approx(-rate, rel=1e-4)


def test_adamw_warms_up_decays_and_shrinks_only_matrices():
    rates = optimizers.warmup_and_decay(6.0, steps=8, warmup_share=0.375)(np.arange(8))
    np.testing.assert_allclose(rates, [2, 4, 6, 5, 4, 3, 2, 1], rtol=1e-6)
    params = {"kernel": np.ones((1, 1), "f4"), "bias": np.ones(1, "f4")}
    optimizer = optimizers.adamw(1.0, steps=1, warmup_share=0, weight_decay=0.25)
    updates, _ = optimizer.update(
        jax.tree.map(np.zeros_like, params), optimizer.init(params), params
    )
    assert (updates["kernel"].item(), updates["bias"].item()) == (-0.25, 0)
