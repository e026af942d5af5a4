"""The one training step, as it runs on a single device's shards of the batch."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

from lengthxfer.batching.batches import Batch
from lengthxfer.training.devices import AXIS
from lengthxfer.training.stages import Mean, Stage

Params = dict[str, Any]
Losses = dict[str, jax.Array]


class TrainState(struct.PyTreeNode):
    params: Params
    optimizer: optax.OptState  # Of the parameters that this stage trains.
    key: jax.Array  # Raw key data; the step is folded into it.
    step: jax.Array  # Within the stage.
    # Per row of the word embedding, if there is one: decay that `row_updates.py` has put off.
    idle_steps: Any


Step = Callable[[TrainState, Batch], tuple[TrainState, Losses]]


def initial_state(
    params: Params, stage: Stage, optimizer: optax.GradientTransformation, key: jax.Array
) -> TrainState:
    rows = len(params["embedding"]["table"]) if "embedding" in params else 0
    return TrainState(
        params=params,
        optimizer=optimizer.init(_trained(params, stage)),
        key=jax.random.key_data(key),
        step=jnp.zeros((), jnp.int32),
        idle_steps=jnp.zeros(rows, jnp.int32) if rows else None,
    )


def make_step(model: nn.Module, stage: Stage, optimizer: optax.GradientTransformation) -> Step:
    def step(state: TrainState, shards: Batch) -> tuple[TrainState, Losses]:
        rngs = {"dropout": jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)}

        def means(trained: Params, shard: Batch) -> dict[str, Mean]:
            variables = {"params": state.params | trained}
            outputs = model.apply(variables, shard.inputs, train=True, rngs=rngs)
            return {name: term(outputs, shard) for name, term in stage.terms.items()}

        def count_rows(shard: Batch) -> dict[str, jax.Array]:
            # Rows depend on the batch alone, so XLA drops the model from this pass.
            return {name: mean.rows for name, mean in means({}, shard).items()}

        known_rows = sum_over_shards(count_rows, shards) if _count(shards) > 1 else None

        def all_rows(name: str, mean: Mean) -> jax.Array:
            return jnp.maximum(known_rows[name] if known_rows else jax.lax.psum(mean.rows, AXIS), 1)

        def share_of_loss(trained: Params, shard: Batch) -> tuple[jax.Array, Losses]:
            shares = {
                f"{name}_loss": mean.total / all_rows(name, mean)
                for name, mean in means(trained, shard).items()
            }
            loss = jnp.stack(list(shares.values())).sum()
            return loss, {"loss": loss} | shares

        trained = _trained(state.params, stage)
        differentiate = jax.grad(share_of_loss, has_aux=True)
        gradients, losses = sum_over_shards(lambda shard: differentiate(trained, shard), shards)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, trained)
        params = state.params | optax.apply_updates(trained, updates)
        return state.replace(params=params, optimizer=optimizer_state, step=state.step + 1), losses

    return step


def sum_over_shards(function: Callable[[Batch], Any], shards: Batch) -> Any:
    """Adds up `function(shard)` over this device's shards, one at a time, then over devices."""
    first = jax.tree.map(lambda array: array[0], shards)
    if _count(shards) == 1:
        return _sum_over_devices(function(first))

    def add(total: Any, shard: Batch) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(shard)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return _sum_over_devices(jax.lax.scan(add, zeros, shards)[0])


def _sum_over_devices(tree: Any) -> Any:
    """On one device, XLA would still copy every array."""
    return jax.lax.psum(tree, AXIS) if jax.lax.axis_size(AXIS) > 1 else tree


def _count(shards: Batch) -> int:
    return len(jax.tree.leaves(shards)[0])


def _trained(params: Params, stage: Stage) -> Params:
    return {name: value for name, value in params.items() if stage.moves(name)}
