"""For a CPU: Adadelta on only those embedding rows that a batch holds, with the dense result.

A row without gradient keeps its value, and its two accumulators decay by rho. So the
decay can wait: count each row's idle steps, and apply rho ** count at its next visit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lengthxfer.batching.batches import Batch
from lengthxfer.training.optimizers import ADADELTA_RHO

EMBEDDING = "embedding"  # The field of a document model that holds its `Embedding`.


class DeferredDecay(NamedTuple):
    """An optimiser's state whose embedding accumulators still have some decay to come."""

    inner: optax.OptState
    idle_steps: jax.Array  # [rows]

    def applied(self) -> optax.OptState:
        """Returns the state that the dense optimiser would have."""
        decay = (ADADELTA_RHO**self.idle_steps)[:, None]
        return _map_embedding(lambda accumulator: accumulator * decay, self.inner)


def on_batch_rows(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a step so that it sees a table of just the batch's rows. For one shard only."""

    def row_step(state: Any, batch: Batch) -> Any:
        rows, (optimizer, idle_steps) = batch.inputs.token_ids[0], state.optimizer
        whole = state.replace(optimizer=optimizer)
        small = _map_embedding(lambda table: table[rows], whole)
        small = small.replace(optimizer=DeferredDecay(small.optimizer, idle_steps[rows]).applied())
        renumbered = batch.inputs.replace(token_ids=jnp.arange(len(rows))[None])
        small, losses = step(small, batch.replace(inputs=renumbered))
        # The padding among `rows` all writes row 0, which no gradient reaches.
        new = _map_embedding(lambda updated, table: table.at[rows].set(updated), small, whole)
        idle_steps = (idle_steps + 1).at[rows].set(0)
        return new.replace(optimizer=DeferredDecay(new.optimizer, idle_steps)), losses

    return row_step


def _map_embedding(function: Callable[..., jax.Array], tree: Any, *others: Any) -> Any:
    """Maps over the embedding in each dict of parameters or accumulators within `tree`."""

    def visit(node: Any, *other_nodes: Any) -> Any:
        if not isinstance(node, dict) or EMBEDDING not in node:
            return node
        embeddings = (each[EMBEDDING] for each in (node, *other_nodes))
        return node | {EMBEDDING: jax.tree.map(function, *embeddings)}

    return jax.tree.map(visit, tree, *others, is_leaf=lambda node: isinstance(node, dict))
