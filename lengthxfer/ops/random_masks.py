"""`jax.random.bernoulli` for many keys, bit for bit, in a form that a CPU runs in one pass.

On a CPU, JAX runs Threefry's rounds as a loop that writes both of its words to memory in
each turn. Written out, they fuse. Other devices take JAX's own code.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

# Threefry-2x32 with 20 rounds (Salmon et al., 2011).
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_MANTISSA_BITS = 23


@functools.partial(jax.jit, static_argnums=(1, 2))
def bernoulli_rows(keys_N: jax.Array, probability: float, shape: tuple[int, ...]) -> jax.Array:
    """Draws a mask [N, *shape], each row from its own key."""

    def plain(keys_N: jax.Array) -> jax.Array:
        return jax.vmap(lambda key: jax.random.bernoulli(key, probability, shape))(keys_N)

    if jax.random.key_impl(keys_N) != "threefry2x32":  # The user chose another generator.
        return plain(keys_N)
    fused = functools.partial(_fused, probability=probability, shape=shape)
    return jnp.asarray(jax.lax.platform_dependent(keys_N, cpu=fused, default=plain))


def _fused(keys_N: jax.Array, probability: float, shape: tuple[int, ...]) -> jax.Array:
    words_Nx2 = jax.random.key_data(keys_N)
    counters_1xM = jnp.arange(math.prod(shape), dtype=jnp.uint32)[None]
    bits_NxM = _threefry(words_Nx2[:, :1], words_Nx2[:, 1:], counters_1xM)
    threshold = math.ceil(np.float32(probability) * 2**_MANTISSA_BITS)
    mask_NxM = (bits_NxM >> (32 - _MANTISSA_BITS)) < threshold
    # Without the barrier, XLA draws the bits again wherever the mask is used.
    return jax.lax.optimization_barrier(mask_NxM).reshape(len(keys_N), *shape)


def _threefry(first_key: jax.Array, second_key: jax.Array, counter: jax.Array) -> jax.Array:
    schedule = first_key, second_key, first_key ^ second_key ^ _PARITY
    left, right = first_key, counter + second_key
    for turn in range(1, 6):
        for rotation in _ROTATIONS[(turn - 1) % 2]:
            left = left + right
            right = ((right << rotation) | (right >> (32 - rotation))) ^ left
        left, right = left + schedule[turn % 3], right + (schedule[(turn + 1) % 3] + turn)
    return left ^ right
