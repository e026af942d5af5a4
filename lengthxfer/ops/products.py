"""Matrix products: bfloat16 ones with float32 results, and float32 ones that are not rounded."""

import functools
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint


def matmul(inputs: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns `inputs @ weights` in float32. With bfloat16 inputs, the weights are rounded too."""
    rows, matrix = inputs.reshape(-1, inputs.shape[-1]), weights.reshape(len(weights), -1)
    found = stacked_matmul(rows, matrix) if inputs.dtype == jnp.bfloat16 else rows @ matrix
    return found.reshape(*inputs.shape[:-1], *weights.shape[1:])


@jax.custom_vjp
def stacked_matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """Returns float32 [..., M, N] for [..., M, K] and [..., K, N].

    All three products take their operands in `left`'s dtype. By JAX's own rule, those of the
    backward pass would take the gradient in float32.
    """
    return _product(left, right, left.dtype)


def _gradients(operands: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    left, right = operands
    if left.size > gradient.size:  # Transpose the smaller of the two.
        of_right = _product(gradient.mT, left, left.dtype).mT
    else:
        of_right = _product(left.mT, gradient, left.dtype)
    return _product(gradient, right.mT, left.dtype).astype(left.dtype), of_right.astype(right.dtype)


stacked_matmul.defvjp(lambda *operands: (stacked_matmul(*operands), operands), _gradients)


def _product(left: jax.Array, right: jax.Array, dtype: Any) -> jax.Array:
    operands = _by_rows(left.astype(dtype)), _by_rows(right.astype(dtype))
    return _by_rows(jnp.matmul(*operands, preferred_element_type=jnp.float32))


def _by_rows(array: jax.Array) -> jax.Array:
    """Keeps a CPU from folding a transpose into a product, for which it has no fast kernel."""
    layout = Layout(tuple(range(array.ndim)))
    return with_layout_constraint(array, layout) if jax.default_backend() == "cpu" else array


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
