"""Adadelta on only those embedding rows that a batch holds, with the dense result.

A row without gradient keeps its value, and its two accumulators decay by rho. So the
decay can wait: count each row's idle steps, and apply rho ** count at its next visit.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import Batch
from lengthxfer.training.optimizers import ADADELTA_RHO
from lengthxfer.training.step import Losses, Step, TrainState


def on_batch_rows(step: Step) -> Step:
    """Runs `step` on a state whose table is cut down to the batch's rows. One shard only."""

    def row_step(state: TrainState, batch: Batch) -> tuple[TrainState, Losses]:
        rows = batch.inputs.token_ids[0]
        small = _map_tables(lambda table: table[rows], state)
        small = catch_up(small.replace(idle_steps=state.idle_steps[rows]))
        renumbered = batch.inputs.replace(token_ids=jnp.arange(len(rows))[None])
        small, losses = step(small, batch.replace(inputs=renumbered))
        # Spare entries of `rows` all write the padding row, which no gradient reaches.
        new = _map_tables(lambda updated, table: table.at[rows].set(updated), small, state)
        return new.replace(idle_steps=(state.idle_steps + 1).at[rows].set(0)), losses

    return row_step


def catch_up(state: TrainState) -> TrainState:
    """Applies the decay that was put off, which gives the dense optimiser's state."""
    decay = (ADADELTA_RHO**state.idle_steps)[:, None]
    return state.replace(
        optimizer=_map_tables(lambda accumulator: accumulator * decay, state.optimizer),
        idle_steps=jnp.zeros_like(state.idle_steps),
    )


def _map_tables(function: Callable[..., jax.Array], tree: Any, *others: Any) -> Any:
    """Maps over the embedding table and its accumulators; other leaves come from `tree`."""

    def visit(path: Any, leaf: jax.Array, *other_leaves: jax.Array) -> jax.Array:
        is_table = jax.tree_util.keystr(path).endswith("['embedding']['table']")
        return function(leaf, *other_leaves) if is_table else leaf

    return jax.tree.map_with_path(visit, tree, *others)
