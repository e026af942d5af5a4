"""An LSTM's recurrence, from the last position to the first, with a lean backward pass.

Shapes: L positions, B texts, H hidden size, G = 4 H gates: input, forget, candidate and output.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from lengthxfer.ops.products import matmul

State = tuple[jax.Array, jax.Array]  # The hidden state and the cell, each [B, H].


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def last_hidden_state(
    inputs_LxBxG: jax.Array, recurrent_HxG: jax.Array, mask_LxB: jax.Array, dtype: Any
) -> jax.Array:
    """Returns [B, H], given what the inputs add to the gates. It multiplies in `dtype`."""
    return _forward(inputs_LxBxG, recurrent_HxG, mask_LxB, dtype)[0]


def _step(gates_BxG: jax.Array, cell_BxH: jax.Array, is_token_B: jax.Array) -> State:
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates_BxG, 4, axis=1)
    cell_BxH = jax.nn.sigmoid(forget_gate) * cell_BxH + jax.nn.sigmoid(input_gate) * jnp.tanh(
        candidate
    )
    # Padding is read first, so holding the cell at zero passes over it.
    cell_BxH = jnp.where(is_token_B[:, None], cell_BxH, 0)
    return jax.nn.sigmoid(output_gate) * jnp.tanh(cell_BxH), cell_BxH


def _forward(
    inputs_LxBxG: jax.Array, recurrent_HxG: jax.Array, mask_LxB: jax.Array, dtype: Any
) -> tuple[jax.Array, Any]:
    def read(state: State, position: Any) -> tuple[State, Any]:
        gates_BxG = position[0] + matmul(state[0].astype(dtype), recurrent_HxG)
        return _step(gates_BxG, state[1], position[1]), (gates_BxG, *state)

    zeros = jnp.zeros((mask_LxB.shape[1], len(recurrent_HxG)), inputs_LxBxG.dtype)
    (hidden_BxH, _), kept = jax.lax.scan(
        read, (zeros, zeros), (inputs_LxBxG, mask_LxB), reverse=True
    )
    return hidden_BxH, (*kept, recurrent_HxG, mask_LxB)


def _backward(dtype: Any, kept: Any, gradient_BxH: jax.Array) -> tuple[Any, ...]:
    """JAX's own rule would keep seven arrays a step, and add to the weights' gradient in each."""
    gates_LxBxG, hidden_LxBxH, cell_LxBxH, recurrent_HxG, mask_LxB = kept

    def undo(gradients: State, position: Any) -> tuple[State, jax.Array]:
        gates_BxG, cell_BxH, is_token_B = position
        _, pull_back = jax.vjp(functools.partial(_step, is_token_B=is_token_B), gates_BxG, cell_BxH)
        of_gates, of_cell = pull_back(gradients)
        return (matmul(of_gates.astype(dtype), recurrent_HxG.T), of_cell), of_gates

    last = gradient_BxH, jnp.zeros_like(gradient_BxH)
    _, of_gates = jax.lax.scan(undo, last, (gates_LxBxG, cell_LxBxH, mask_LxB))
    hidden_PxH, of_gates_PxG = (x.reshape(mask_LxB.size, -1) for x in (hidden_LxBxH, of_gates))
    return of_gates, matmul(hidden_PxH.T.astype(dtype), of_gates_PxG), None


last_hidden_state.defvjp(_forward, _backward)
