import jax
import numpy as np
import optax

from lengthxfer.training import optimizers


def test_follows_zeilers_rule_and_limits_only_the_heads():
    random = np.random.default_rng(0)
    start = random.normal(size=(5, 3)) * [0.1, 1, 4]
    params = {"lone_head": {"kernel": start}, "encoder": {"kernel": start}}
    optimizer = optimizers.adadelta(1.0, max_norm=3.0)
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
    np.testing.assert_allclose(params["encoder"]["kernel"], free, atol=1e-5)
    np.testing.assert_allclose(params["lone_head"]["kernel"], limited, atol=1e-5)
