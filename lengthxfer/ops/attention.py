"""Scaled dot-product attention over padded rows: its definition, and leaner forms.

A mask [B, K] is true on tokens, and padding follows them. For packed rows it holds segment ids
instead: each text has a number of its own, padding has 0, and only equal numbers see each other.

Shapes: B rows, I queries, K positions, N heads of size Q.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from lengthxfer.ops import splash
from lengthxfer.ops.products import stacked_matmul

_CUDNN_CAPABILITY = 8.0
_CUDNN_HEAD_MULTIPLE = 8
_CUDNN_WIDEST_HEAD = 128
_MAX_WEIGHTS_TO_KEEP = 256 * 256  # Of one head on a CPU. Up to here, keeping them is faster.
_HEADS_AT_A_TIME = 2


def attend(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask_BxK: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] | None = None,
    *,
    window: int | None = None,
    places_BxI: jax.Array | None = None,
) -> jax.Array:
    """Returns softmax(q k^T / sqrt(Q)) v as [B, I, N, Q], in the form that suits the platform.

    Args:
        dropout: Applies to the weights [B, N, I, K], which a fused kernel never forms.
        window: A query sees only this many positions to each side. It excludes `dropout`.
        places_BxI: The queries' positions, if they are not all K.
    """

    def without_splash(query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array) -> Any:
        if window is not None:
            return attend_locally(query, key, value, mask, window, places_BxI)
        return _attend_globally(query, key, value, visible(mask, places_BxI), dropout)

    inputs = query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ, mask_BxK
    if dropout is None and places_BxI is None and splash.suits(query_BxIxNxQ):
        tpu = functools.partial(splash.attend, window=window)
        return jnp.asarray(jax.lax.platform_dependent(*inputs, tpu=tpu, default=without_splash))
    return jnp.asarray(without_splash(*inputs))


def visible(mask_BxK: jax.Array, places_BxI: jax.Array | None = None) -> jax.Array:
    """Tells which positions the queries see: as [B, K] or, for packed rows, [B, I, K]."""
    if mask_BxK.dtype == bool:
        return mask_BxK
    own_BxI = mask_BxK if places_BxI is None else jnp.take_along_axis(mask_BxK, places_BxI, 1)
    return own_BxI[:, :, None] == mask_BxK[:, None]


def _attend_globally(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    is_visible: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] | None,
) -> jax.Array:
    inputs = query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ, is_visible
    (texts, queries, heads, _), positions = query_BxIxNxQ.shape, is_visible.shape[-1]
    is_long = queries * positions > _MAX_WEIGHTS_TO_KEEP
    if dropout is None and has_fused_kernel(query_BxIxNxQ):
        cuda = functools.partial(fused, implementation="cudnn")
        default = _attend_long if is_long else all_at_once
        return jnp.asarray(jax.lax.platform_dependent(*inputs, cuda=cuda, default=default))
    if not is_long:
        return all_at_once(*inputs, dropout)
    shape = texts, heads, queries, positions
    # Drawn here, since a Flax module can't be called within a branch.
    factors_BxNxIxK = dropout(jnp.ones(shape, value_BxKxNxQ.dtype)) if dropout else None
    return jnp.asarray(_attend_long(*inputs, factors_BxNxIxK=factors_BxNxIxK))


def attend_locally(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask_BxK: jax.Array,
    window: int,
    places_BxI: jax.Array | None = None,
) -> jax.Array:
    """Attends to the `window` positions on each side, in time and memory that are linear in K.

    `places_BxI` are the queries' positions, if they are not all K.
    """
    inputs, (texts, length) = (query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ), mask_BxK.shape
    if places_BxI is not None or length <= 3 * window:
        places = jnp.arange(length)[None] if places_BxI is None else places_BxI
        is_near = jnp.abs(places[..., None] - jnp.arange(length)) <= window
        is_visible = visible(mask_BxK, places_BxI).reshape(texts, -1, length)
        return all_at_once(*inputs, is_visible & is_near)

    def blocks(values: jax.Array, margin: int) -> jax.Array:
        """Cuts the positions into blocks of one window, with `margin` blocks on each side."""
        ends = margin * window, margin * window + -length % window
        padded = jnp.pad(values, [(0, 0), ends, *[(0, 0)] * (values.ndim - 2)])
        cut, count = padded.reshape(texts, -1, window, *values.shape[2:]), -(-length // window)
        joined = jnp.concatenate([cut[:, i : i + count] for i in range(2 * margin + 1)], axis=2)
        return joined.reshape(texts * count, *joined.shape[2:])

    middle, masks = jnp.arange(window, 2 * window)[None], blocks(mask_BxK, 1)
    is_near = jnp.abs(middle[..., None] - jnp.arange(3 * window)) <= window
    context = all_at_once(
        blocks(query_BxIxNxQ, 0),
        blocks(key_BxKxNxQ, 1),
        blocks(value_BxKxNxQ, 1),
        visible(masks, middle).reshape(len(masks), -1, 3 * window) & is_near,
    )
    return context.reshape(texts, -1, *context.shape[2:])[:, :length]


@jax.jit  # All layers share one trace of the two forms.
def _attend_long(*inputs: jax.Array, factors_BxNxIxK: jax.Array | None = None) -> jax.Array:
    dropout = None if factors_BxNxIxK is None else functools.partial(jnp.multiply, factors_BxNxIxK)
    cpu, default = (functools.partial(form, dropout=dropout) for form in (by_heads, all_at_once))
    return jnp.asarray(jax.lax.platform_dependent(*inputs, cpu=cpu, default=default))


def all_at_once(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] | None = None,
    bias_BxNxIxK: jax.Array | float = 0,
) -> jax.Array:
    """Attends by the definition. The mask is that of `visible`, and the bias adds to the scores."""
    query, key, value = (x.swapaxes(1, 2) for x in (query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ))
    scores = stacked_matmul(query * query.shape[-1] ** -0.5, key.mT)
    mask = mask.reshape(len(mask), 1, -1, mask.shape[-1])
    scores = jnp.where(mask, scores + bias_BxNxIxK, -1e9)
    weights = jax.nn.softmax(scores).astype(value.dtype)
    context = stacked_matmul(dropout(weights) if dropout else weights, value)
    return context.astype(value.dtype).swapaxes(1, 2)


def by_heads(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask: jax.Array,
    dropout: Callable[[jax.Array], jax.Array] | None = None,
) -> jax.Array:
    """Attends with a few heads at a time, whose weights stay in a CPU's cache.

    The backward pass forms the weights again, since keeping them all takes gigabytes.
    """
    texts, queries, heads, size = query_BxIxNxQ.shape
    shape = texts, heads, queries, mask.shape[-1]
    inputs = (
        *(
            x.swapaxes(1, 2).astype(jnp.float32)
            for x in (query_BxIxNxQ * size**-0.5, key_BxKxNxQ, value_BxKxNxQ)
        ),
        jnp.repeat(mask[:, None], heads, axis=1),
        dropout(jnp.ones(shape, value_BxKxNxQ.dtype)) if dropout else None,
    )
    keep_small = jax.checkpoint_policies.save_only_these_names("small")
    context = jax.lax.map(
        jax.checkpoint(lambda each: _one_head(*each), prevent_cse=False, policy=keep_small),
        jax.tree.map(lambda x: x.reshape(texts * heads, *x.shape[2:]), inputs),
        batch_size=math.gcd(texts * heads, _HEADS_AT_A_TIME),
    )
    return context.reshape(texts, heads, queries, size).swapaxes(1, 2).astype(value_BxKxNxQ.dtype)


def _one_head(
    query_IxQ: jax.Array,
    key_KxQ: jax.Array,
    value_KxQ: jax.Array,
    mask: jax.Array,
    dropout_IxK: jax.Array | None,
) -> jax.Array:
    scores_IxK = jnp.einsum("iq,kq->ik", query_IxQ, key_KxQ)
    scores_IxK = jnp.where(mask, scores_IxK, -1e9)
    top_Ix1 = checkpoint_name(jax.lax.stop_gradient(scores_IxK.max(1, keepdims=True)), "small")
    weights_IxK = jnp.exp(scores_IxK - top_Ix1)
    kept_IxK = weights_IxK if dropout_IxK is None else weights_IxK * dropout_IxK
    sums = kept_IxK @ value_KxQ, weights_IxK.sum(1, keepdims=True)
    context_IxQ, total_Ix1 = (checkpoint_name(each, "small") for each in sums)
    return context_IxQ / total_Ix1


def fused(
    query_BxIxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask: jax.Array,
    implementation: Literal["cudnn", "xla"],
) -> jax.Array:
    """Attends in one kernel. For cuDNN, heads are padded with zeros, and lengths are made even."""
    _, queries, _, size = query_BxIxNxQ.shape
    query, key, value = (
        jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, 0), (0, -size % _CUDNN_HEAD_MULTIPLE)))
        for x in (query_BxIxNxQ, key_BxKxNxQ, value_BxKxNxQ)
    )
    if mask.ndim == 3:  # cuDNN takes it as a bias.
        padding = (0, 0), (0, queries % 2), (0, mask.shape[2] % 2)
        hiding: dict[str, Any] = {"mask": jnp.pad(mask, padding)[:, None]}
    else:
        lengths_B = jnp.maximum(mask.sum(axis=1, dtype=jnp.int32), 1)  # A padding row has none.
        queries_B = jnp.full_like(lengths_B, query.shape[1])
        hiding = {"query_seq_lengths": queries_B, "key_value_seq_lengths": lengths_B}
    return jax.nn.dot_product_attention(
        query, key, value, scale=size**-0.5, implementation=implementation, **hiding
    )[:, :queries, :, :size]


def has_fused_kernel(query_BxIxNxQ: jax.Array) -> bool:
    """Whether this machine has a kernel for these heads. Without cuDNN, JAX can't even trace it."""
    if query_BxIxNxQ.dtype != jnp.bfloat16 or query_BxIxNxQ.shape[-1] > _CUDNN_WIDEST_HEAD:
        return False
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= _CUDNN_CAPABILITY
