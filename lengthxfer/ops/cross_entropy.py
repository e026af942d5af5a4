"""Cross-entropy over a vocabulary whose logits are too many to hold at once.

Shapes: H hidden size, V tokens, in P blocks of T.
"""

import jax
import jax.numpy as jnp
import optax

from lengthxfer.ops.products import matmul

_LARGEST_WHOLE = 32_768  # Blocks cost a second product, in the backward pass.
_BLOCK = 8192


def linear_cross_entropy(
    states: jax.Array, table_VxH: jax.Array, bias_V: jax.Array, labels: jax.Array
) -> jax.Array:
    """Returns the losses [...] of states [..., H] against integer labels [...].

        L = log sum_v exp(z_v) - z_label,    z = table @ state + bias

    A large vocabulary's logits z are formed a block at a time, in the backward pass too.
    """
    if len(bias_V) <= _LARGEST_WHOLE:
        logits = matmul(states, table_VxH.T) + bias_V
        return jnp.asarray(optax.softmax_cross_entropy_with_integer_labels(logits, labels))
    wide_states = states.astype(jnp.float32)  # So that the blocks' gradients add up in float32.

    def read(block: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table_TxH, bias_T, ids_T = block
        logits = matmul(wide_states.astype(states.dtype), table_TxH.T) + bias_T
        return jax.nn.logsumexp(logits, -1), logits.sum(-1, where=ids_T == labels[..., None])

    padding = -len(bias_V) % _BLOCK
    table_PxTxH = jnp.pad(table_VxH, ((0, padding), (0, 0))).reshape(-1, _BLOCK, states.shape[-1])
    bias_PxT = jnp.pad(bias_V, (0, padding), constant_values=-jnp.inf).reshape(-1, _BLOCK)
    ids_PxT = jnp.arange(bias_PxT.size).reshape(-1, _BLOCK)
    log_sums, label_logits = jax.lax.map(
        jax.checkpoint(read, prevent_cse=False), (table_PxTxH, bias_PxT, ids_PxT)
    )
    return jnp.asarray(jax.nn.logsumexp(log_sums, axis=0) - label_logits.sum(axis=0))
