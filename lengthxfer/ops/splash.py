"""Attention on a TPU, by JAX's splash kernel. Shapes and masks are those of `attention.py`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_LANES = 128  # The kernel's lengths are multiples of this.
_LARGEST_BLOCK = 512
_HEAD_MULTIPLE = 64


def suits(query_BxKxNxQ: jax.Array) -> bool:
    """Tells whether the kernel can take these heads, and has more than one block to gain on."""
    _, length, _, size = query_BxKxNxQ.shape
    return query_BxKxNxQ.dtype == jnp.bfloat16 and length > _LANES and not size % _HEAD_MULTIPLE


def attend(
    query_BxKxNxQ: jax.Array,
    key_BxKxNxQ: jax.Array,
    value_BxKxNxQ: jax.Array,
    mask_BxK: jax.Array,
    *,
    window: int | None,
    interpret: bool = False,
) -> jax.Array:
    """Attends without forming the weights, and skips the blocks that lie outside the window."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash  # Slow to import.

    _, length, heads, size = query_BxKxNxQ.shape
    padding = -length % _LANES
    shape = length + padding, length + padding
    seen = splash.FullMask(shape) if window is None else splash.LocalMask(shape, (window,) * 2, 0)
    # A narrow window would waste most of a large block.
    block: Any = math.gcd(length + padding, _LARGEST_BLOCK if window is None else _LANES)

    def run(query: jax.Array, key: jax.Array, value: jax.Array, ids_BxK: jax.Array) -> Any:
        kernel = splash.make_splash_mha_single_device(
            splash.MultiHeadMask([seen] * heads),
            block_sizes=splash.BlockSizes(*[block] * 8),
            interpret=interpret,
        )
        return jax.vmap(kernel)(query, key, value, splash.SegmentIds(ids_BxK, ids_BxK))

    inputs_BxNxKxQ = (
        jnp.pad(x, ((0, 0), (0, padding), (0, 0), (0, 0))).swapaxes(1, 2)
        for x in (query_BxKxNxQ * size**-0.5, key_BxKxNxQ, value_BxKxNxQ)
    )
    ids_BxK = jnp.pad(mask_BxK.astype(jnp.int32), ((0, 0), (0, padding)))
    return jnp.asarray(_at_default_precision(run)(*inputs_BxNxKxQ, ids_BxK)).swapaxes(1, 2)[
        :, :length
    ]


def _at_default_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """Shields both passes from `true_float32`. A TPU's compiler refuses that in this kernel."""
    default = jax.default_matmul_precision("default")
    shielded = jax.custom_vjp(default(function))
    shielded.defvjp(
        default(functools.partial(jax.vjp, function)),
        default(lambda backward, gradient: backward(gradient)),
    )
    return shielded
