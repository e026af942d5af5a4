"""The optimisers of Kim's CNN, of Marzban and Crick's small models, and of BERT.

`heads` and `encoders` are top-level names in the parameters.
"""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import optax

ADADELTA_RHO = 0.95


def adadelta(
    learning_rate: float, max_norm: float, heads: Collection[str]
) -> optax.GradientTransformation:
    """Adadelta, after which each class's weights w in a head are w * min(1, max_norm / |w|)."""

    def limit(is_limited: bool, update: jax.Array, weights: jax.Array) -> jax.Array:
        if not is_limited:
            return update
        norms = jnp.linalg.norm(weights + update, axis=0)
        return jnp.where(norms > max_norm, (weights + update) * max_norm / norms - weights, update)

    def limit_norms(updates: Any, params: Any) -> Any:
        return jax.tree.map(limit, _matrices_of(heads, params), updates, params)

    return optax.chain(
        optax.adadelta(learning_rate, rho=ADADELTA_RHO, eps=1e-6), optax.stateless(limit_norms)
    )


def with_tuned_encoders(
    others: optax.GradientTransformation, learning_rate: float, encoders: Collection[str]
) -> optax.GradientTransformation:
    """Adam for pretrained encoders, which need far smaller steps than the `others` take."""
    return optax.partition(
        {"encoder": optax.adam(learning_rate), "other": others},
        lambda params: {name: "encoder" if name in encoders else "other" for name in params},
    )


def adam(
    learning_rate: float, decay: float, l2: float, heads: Collection[str]
) -> optax.GradientTransformation:
    """Adam as in Keras, at learning_rate / (1 + decay * step). Heads cost l2 * |w|^2."""
    return optax.chain(
        optax.add_decayed_weights(2 * l2, mask=lambda params: _matrices_of(heads, params)),
        optax.adam(lambda step: learning_rate / (1 + decay * step), eps=1e-7),
    )


def adamw(
    learning_rate: float, steps: int, warmup_share: float, weight_decay: float
) -> optax.GradientTransformation:
    """AdamW with warm-up, gradients clipped to norm 1, and no decay of biases or layer norms."""
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(
            warmup_and_decay(learning_rate, steps, warmup_share),
            b2=0.98,
            eps=1e-6,
            weight_decay=weight_decay,
            mask=lambda params: _matrices_of(params.keys(), params),
        ),
    )


def warmup_and_decay(peak: float, steps: int, warmup_share: float) -> optax.Schedule:
    """Rises linearly, then falls. It would be zero one step before the first and after the last."""
    warmup = max(1, round(warmup_share * steps))
    rise = optax.linear_schedule(peak / warmup, peak, warmup - 1)
    fall = optax.linear_schedule(peak, 0.0, steps - warmup + 1)
    return optax.join_schedules([rise, fall], [warmup - 1])


def _matrices_of(names: Collection[str], params: Any) -> Any:
    """Returns a mask like `params` that is true on the weight matrices under these names."""
    return {
        name: jax.tree.map(lambda array, name=name: name in names and array.ndim > 1, part)
        for name, part in params.items()
    }
