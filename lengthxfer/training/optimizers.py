"""Kim's optimiser: Adadelta, with a limit on the norm of each class's output weights."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

ADADELTA_RHO = 0.95


def adadelta(learning_rate: float, max_norm: float) -> optax.GradientTransformation:
    return optax.chain(
        optax.adadelta(learning_rate, rho=ADADELTA_RHO, eps=1e-6), _limit_head_norms(max_norm)
    )


def _limit_head_norms(max_norm: float) -> optax.GradientTransformation:
    """Changes the update so that each column w of a head ends as w * min(1, max_norm / |w|)."""

    def limit(path: Any, update: jax.Array, weights: jax.Array) -> jax.Array:
        if not (path[0].key.endswith("_head") and path[-1].key == "kernel"):
            return update
        norms = jnp.linalg.norm(weights + update, axis=0)
        return jnp.where(norms > max_norm, (weights + update) * max_norm / norms - weights, update)

    return optax.stateless(lambda updates, params: jax.tree.map_with_path(limit, updates, params))
