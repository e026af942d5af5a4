"""The optimisers of Kim's CNN, of Marzban and Crick's small models, and of BERT."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

ADADELTA_RHO = 0.95


def adadelta(learning_rate: float, max_norm: float) -> optax.GradientTransformation:
    """With a limit on the norm of each class's output weights."""
    return optax.chain(
        optax.adadelta(learning_rate, rho=ADADELTA_RHO, eps=1e-6), _limit_head_norms(max_norm)
    )


def with_tuned_encoders(
    others: optax.GradientTransformation, learning_rate: float
) -> optax.GradientTransformation:
    """Pretrained layers need far smaller steps than new heads, and take Adam's."""
    return optax.partition(
        {"encoder": optax.adam(learning_rate), "other": others},
        lambda params: {x: "encoder" if x.endswith("encoder") else "other" for x in params},
    )


def adam(learning_rate: float, decay: float, l2: float) -> optax.GradientTransformation:
    """As in Keras: the rate is learning_rate / (1 + decay * step), and heads cost l2 * |w|^2."""

    def heads(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: _is_head_kernel(path), params)

    return optax.chain(
        optax.add_decayed_weights(2 * l2, mask=heads),
        optax.adam(lambda step: learning_rate / (1 + decay * step), eps=1e-7),
    )


def adamw(
    learning_rate: float, steps: int, warmup_share: float, weight_decay: float
) -> optax.GradientTransformation:
    """With gradients clipped to norm 1, and no decay of biases or layer norms."""

    def matrices(params: Any) -> Any:
        return jax.tree.map(lambda array: array.ndim > 1, params)

    schedule = warmup_and_decay(learning_rate, steps, warmup_share)
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(schedule, b2=0.98, eps=1e-6, weight_decay=weight_decay, mask=matrices),
    )


def warmup_and_decay(peak: float, steps: int, warmup_share: float) -> optax.Schedule:
    """Linearly up, then down. It would be zero one step before the first and after the last."""
    warmup = max(1, round(warmup_share * steps))
    return lambda step: (
        peak * jnp.minimum((step + 1) / warmup, (steps - step) / (steps - warmup + 1))
    )


def _is_head_kernel(path: Any) -> bool:
    return bool(path[0].key.endswith("_head") and path[-1].key == "kernel")


def _limit_head_norms(max_norm: float) -> optax.GradientTransformation:
    """Changes the update so that each column w of a head ends as w * min(1, max_norm / |w|)."""

    def limit(path: Any, update: jax.Array, weights: jax.Array) -> jax.Array:
        if not _is_head_kernel(path):
            return update
        norms = jnp.linalg.norm(weights + update, axis=0)
        return jnp.where(norms > max_norm, (weights + update) * max_norm / norms - weights, update)

    return optax.stateless(lambda updates, params: jax.tree.map_with_path(limit, updates, params))
