"""Matrix products: bfloat16 ones with float32 results, and float32 ones that are not rounded."""

import functools
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp


def matmul(inputs: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns `inputs @ weights` in float32. With bfloat16 inputs, the weights are rounded too."""
    if inputs.dtype != jnp.bfloat16:
        return inputs @ weights
    return _widening_matmul(inputs, weights.astype(inputs.dtype))


@jax.custom_jvp
def _widening_matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


@_widening_matmul.defjvp
def _with_rounded_tangent(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # By JAX's own rule, the backward pass would multiply by a float32 gradient.
    _, tangent = jax.jvp(jnp.matmul, primals, tangents)
    return _widening_matmul(*primals), tangent.astype(jnp.float32)


def true_float32() -> AbstractContextManager[Any]:
    """Keeps accelerators from rounding float32 operands, unless the user has set a precision.

    By default, a TPU rounds them to bfloat16, and an NVIDIA GPU to TF32.
    """
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


@functools.cache
def has_fast_bfloat16() -> bool:
    """Tells whether the device multiplies bfloat16 natively. Other CPUs would only lose by it."""
    if jax.default_backend() != "cpu":
        return True
    info = Path("/proc/cpuinfo")
    return info.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", info.read_text()))
