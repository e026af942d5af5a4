"""Matrix products: bfloat16 ones with float32 results, and float32 ones that are not rounded."""

import functools
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp


def matmul(inputs: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns `inputs @ weights` in float32. With bfloat16 inputs, the weights are rounded too."""
    if inputs.dtype != jnp.bfloat16:
        return inputs @ weights
    return _widening_matmul(inputs, weights.astype(inputs.dtype))


@jax.custom_vjp
def _widening_matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """A CPU multiplies in bfloat16 only if the result is float32. Else it widens the operands."""
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _gradients(operands: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    # By JAX's own rule, these two products would take the gradient in float32.
    left, right = operands
    rows, matrix = left.reshape(-1, left.shape[-1]), right.reshape(len(right), -1)
    gradient = gradient.astype(left.dtype).reshape(len(rows), -1)
    found = _widening_matmul(gradient, matrix.T), _widening_matmul(rows.T, gradient)
    return found[0].astype(left.dtype).reshape(left.shape), found[1].astype(right.dtype).reshape(
        right.shape
    )


_widening_matmul.defvjp(lambda *operands: (_widening_matmul(*operands), operands), _gradients)


def true_float32() -> Any:
    """Keeps accelerators from rounding float32 operands, unless the user has set a precision.

    By default, a TPU rounds them to bfloat16, and an NVIDIA GPU to TF32. It can decorate, too.
    """
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


@functools.cache
def has_fast_bfloat16() -> bool:
    """Tells whether the device multiplies bfloat16 natively. Other CPUs would only lose by it."""
    if jax.default_backend() != "cpu":
        return True
    info = Path("/proc/cpuinfo")
    return info.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", info.read_text()))
