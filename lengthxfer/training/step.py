"""The one training step, as it runs on a single device's share of the batch."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

from lengthxfer.data.batching import Batch
from lengthxfer.objectives.stages import Stage
from lengthxfer.training.devices import AXIS

Params = dict[str, Any]
Losses = dict[str, jax.Array]


@struct.dataclass
class TrainState:
    params: Params
    optimizer: optax.OptState  # Of the parameters that this stage trains.
    key: jax.Array  # Raw key data; the step is folded into it.
    step: jax.Array  # Within the stage.
    idle_steps: jax.Array  # Per embedding row: decay that `row_updates.py` has put off.


Step = Callable[[TrainState, Batch], tuple[TrainState, Losses]]


def initial_state(
    params: Params, stage: Stage, optimizer: optax.GradientTransformation, key: jax.Array
) -> TrainState:
    return TrainState(
        params=params,
        optimizer=optimizer.init(_trained(params, stage)),
        key=jax.random.key_data(key),
        step=jnp.zeros((), jnp.int32),
        idle_steps=jnp.zeros(len(params["embedding"]["table"]), jnp.int32),
    )


def make_step(model: nn.Module, stage: Stage, optimizer: optax.GradientTransformation) -> Step:
    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Losses]:
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)

        def share_of_loss(trained: Params) -> tuple[jax.Array, Losses]:
            variables = {"params": state.params | trained}
            outputs: Any = model.apply(
                variables, batch.documents, train=True, rngs={"dropout": key}
            )
            shares = {}
            for name, term in stage.terms.items():
                total, rows = term(outputs, batch)
                shares[name] = total / jnp.maximum(jax.lax.psum(rows, AXIS), 1)
            loss = jnp.stack(list(shares.values())).sum()
            return loss, {"loss": loss} | {f"{name}_loss": shares[name] for name in shares}

        trained = _trained(state.params, stage)
        gradients, losses = jax.lax.psum(jax.grad(share_of_loss, has_aux=True)(trained), AXIS)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, trained)
        params = state.params | optax.apply_updates(trained, updates)
        return state.replace(params=params, optimizer=optimizer_state, step=state.step + 1), losses

    return step


def _trained(params: Params, stage: Stage) -> Params:
    return {name: value for name, value in params.items() if stage.moves(name)}
