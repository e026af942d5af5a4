"""Scaled dot-product attention over padded texts: its definition, and a GPU's fused kernel.

Shapes: B texts, I queries, K positions, N heads of size Q. Padding follows the tokens.
"""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp

_CUDNN_CAPABILITY, _CUDNN_WIDEST_HEAD = 8.0, 128


def attend(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask_BxK: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] | None = None,
) -> jax.Array:
    """[B, I, N, Q]. `dropout` applies to the weights [B, N, I, K], which a kernel never forms."""
    if dropout is None and _has_fused_kernel(query_BxIxNxQ):
        return fused(query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ, mask_BxK, "cudnn")
    query, key, value = (x.swapaxes(1, 2) for x in (query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ))
    scores = jnp.einsum("bniq,bnkq->bnik", query * query.shape[-1] ** -0.5, key)
    scores = jnp.where(mask_BxK[:, None, None], scores.astype(jnp.float32), -1e9)
    weights = jax.nn.softmax(scores).astype(value.dtype)
    return ((dropout(weights) if dropout else weights) @ value).swapaxes(1, 2)


def fused(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask_BxK: jax.Array,
    implementation: Literal["cudnn", "xla"],
) -> jax.Array:
    lengths_B = jnp.maximum(mask_BxK.sum(axis=1, dtype=jnp.int32), 1)  # A spare row has none.
    return jax.nn.dot_product_attention(
        query_BxIxNxQ,
        key_BxKxNxQ,
        value_BxKxNxQ,
        query_seq_lengths=jnp.full_like(lengths_B, query_BxIxNxQ.shape[1]),
        key_value_seq_lengths=lengths_B,
        implementation=implementation,
    )


def _has_fused_kernel(query_BxIxNxQ: jax.Array) -> bool:
    size = query_BxIxNxQ.shape[-1]
    if query_BxIxNxQ.dtype != jnp.bfloat16 or size % 8 or size > _CUDNN_WIDEST_HEAD:
        return False
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= _CUDNN_CAPABILITY
