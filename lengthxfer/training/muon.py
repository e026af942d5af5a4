"""Muon (Jordan et al., 2024): momentum, then each matrix's nearest orthogonal one.

Optax's version iterates in float32, and on every device. Shapes: M matrices of R rows and C >= R
columns.
"""

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lengthxfer.ops.products import matmul
from lengthxfer.training.devices import Devices

_COEFFICIENTS, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_RMS = 0.2  # Updates then have Adam's size, so both share a rate (Liu et al., 2025).


def muon(
    rate: optax.ScalarOrSchedule, weight_decay: float, dtype: str
) -> optax.GradientTransformation:
    """Returns Muon, whose products are in `dtype`. Its `update` takes the run's `devices`."""

    def axes(params: Any) -> Any:
        # A convolution's kernel counts as a matrix [width * inputs, outputs].
        numbers = optax.contrib.MuonDimensionNumbers
        return jax.tree.map(lambda x: numbers(tuple(range(x.ndim - 1)), -1), params)

    def update(updates: Any, state: Any, params: Any = None, devices: Any = None) -> Any:
        return _orthogonalised(updates, dtype, devices or Devices.first()), state

    steps = optax.chain(
        # Without iterations this is Nesterov's momentum, scaled to a norm of 1.
        optax.contrib.scale_by_muon(ns_steps=0, weight_dimension_numbers=axes),
        optax.GradientTransformationExtraArgs(optax.init_empty_state, update),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )
    # Checkpoints hold the state in the layout of `optax.contrib.muon`.
    transforms = {"muon": steps, "adam": optax.adamw(rate)}
    return optax.partition(transforms, lambda params: jax.tree.map(lambda _: "muon", params))


def _orthogonalised(updates: Any, dtype: str, devices: Devices) -> Any:
    """Stacks the matrices of each shape, so that the devices can share them out."""
    leaves, tree = jax.tree.flatten(updates)
    matrices, by_shape = [x.reshape(-1, x.shape[-1]) for x in leaves], defaultdict(list)
    for index, matrix in enumerate(matrices):
        by_shape[tuple(sorted(matrix.shape))].append(index)
    for shape, members in by_shape.items():
        wide = [matrices[i] if matrices[i].shape == shape else matrices[i].T for i in members]
        iterate = jax.vmap(_newton_schulz)
        found_MxRxC = devices.map_dealt(iterate, jnp.stack(wide).astype(dtype))
        for i, found in zip(members, found_MxRxC, strict=True):
            scaled = found.astype(jnp.float32) * _RMS * shape[1] ** 0.5
            leaves[i] = (scaled if matrices[i].shape == shape else scaled.T).reshape(
                leaves[i].shape
            )
    return jax.tree.unflatten(tree, leaves)


def _newton_schulz(matrix_RxC: jax.Array) -> jax.Array:
    (a, b, c), dtype = _COEFFICIENTS, matrix_RxC.dtype

    def iterate(_: Any, x_RxC: jax.Array) -> jax.Array:
        gram_RxR = matmul(x_RxC, x_RxC.T).astype(dtype)
        factor_RxR = b * gram_RxR.astype(jnp.float32) + c * matmul(gram_RxR, gram_RxR)
        return (a * x_RxC.astype(jnp.float32) + matmul(factor_RxR.astype(dtype), x_RxC)).astype(
            dtype
        )

    return jnp.asarray(jax.lax.fori_loop(0, _ITERATIONS, iterate, matrix_RxC))
