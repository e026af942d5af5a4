"""The one training step, and its compiled form for each stage of a method."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from lengthxfer.batching.batches import Batch
from lengthxfer.training.devices import AXIS, Devices, count_shards, sum_over_shards
from lengthxfer.training.row_updates import EMBEDDING, DeferredDecay, on_batch_rows
from lengthxfer.training.stages import Mean, Params, Stage

Losses = dict[str, jax.Array]


class TrainState(struct.PyTreeNode):
    params: Params
    optimizer: optax.OptState  # Of the parameters that this stage trains.
    key: jax.Array  # Raw key data; the step is folded into it.
    step: jax.Array  # Within the stage.


Step = Callable[[TrainState, Batch], tuple[TrainState, Losses]]


def make_step(model: nn.Module, stage: Stage, optimizer: optax.GradientTransformation) -> Step:
    """Returns one update on the sum of a stage's loss terms, as each device runs it."""

    def step(state: TrainState, shards: Batch) -> tuple[TrainState, Losses]:
        rngs = {"dropout": jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)}

        def terms(trained: Params, shard: Batch) -> dict[str, Mean]:
            variables = {"params": state.params | trained}
            outputs = model.apply(variables, shard.inputs, train=True, rngs=rngs)
            return {name: term(outputs, shard) for name, term in stage.terms.items()}

        def count_rows(shard: Batch) -> dict[str, jax.Array]:
            # Counts depend on the batch alone, so XLA drops the model from this pass.
            return {name: mean.rows for name, mean in terms({}, shard).items()}

        # A device with several shards must know the batch's counts before its first gradient.
        counted = sum_over_shards(count_rows, shards) if count_shards(shards) > 1 else None

        def shards_loss(trained: Params, shard: Batch) -> tuple[jax.Array, Losses]:
            """Returns what a shard adds to the loss of the whole batch."""
            losses = {}
            for name, mean in terms(trained, shard).items():
                rows = counted[name] if counted else jax.lax.psum(mean.rows, AXIS)
                losses[f"{name}_loss"] = mean.total / jnp.maximum(rows, 1)
            loss = jnp.stack(list(losses.values())).sum()
            return loss, {"loss": loss} | losses

        trained = stage.trained(state.params)
        differentiate = jax.grad(shards_loss, has_aux=True)
        gradients, losses = sum_over_shards(lambda shard: differentiate(trained, shard), shards)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, trained)
        params = state.params | optax.apply_updates(trained, updates)
        return state.replace(params=params, optimizer=optimizer_state, step=state.step + 1), losses

    return step


class Trainer:
    """The compiled step of each stage. All the folds of a method share one.

    With `fast_path`, a step updates only its batch's embedding rows; see `row_updates.py`.
    """

    def __init__(
        self,
        model: nn.Module,
        stages: Sequence[Stage],
        optimizer: optax.GradientTransformation,
        devices: Devices,
        *,
        fast_path: bool = False,
    ) -> None:
        self.stages, self.devices, self.fast_path = stages, devices, fast_path
        self._optimizer = optimizer
        self.steps = []
        for stage in stages:
            step = make_step(model, stage, optimizer)
            step = on_batch_rows(step) if self._updates_rows(stage) else step
            self.steps.append(devices.compile(step, donate=True))

    def start_stage(self, index: int, params: Params, key: jax.Array) -> TrainState:
        """Returns a stage's first state, with a fresh optimiser and its own random stream."""
        stage = self.stages[index]
        optimizer = self._optimizer.init(stage.trained(params))
        if self._updates_rows(stage):
            optimizer = DeferredDecay(optimizer, _no_idle_steps(params))
        key_data = jax.random.key_data(jax.random.fold_in(key, index))
        state = TrainState(params, optimizer, key_data, jnp.zeros((), jnp.int32))
        replicated: TrainState = self.devices.replicate(state)
        return replicated

    def to_checkpoint(self, state: TrainState) -> dict[str, Any]:
        """Returns a state's arrays in one layout, so that either path can continue the other."""
        if isinstance(state.optimizer, DeferredDecay):
            optimizer, idle_steps = state.optimizer
        else:
            optimizer, idle_steps = state.optimizer, _no_idle_steps(state.params)
        return vars(state) | {"optimizer": optimizer, "idle_steps": idle_steps}

    def from_checkpoint(self, index: int, arrays: dict[str, Any]) -> TrainState:
        optimizer = DeferredDecay(arrays["optimizer"], arrays["idle_steps"])
        if not self._updates_rows(self.stages[index]):
            optimizer = optimizer.inner if optimizer.idle_steps is None else optimizer.applied()
        state = TrainState(arrays["params"], optimizer, arrays["key"], arrays["step"])
        replicated: TrainState = self.devices.replicate(state)
        return replicated

    def _updates_rows(self, stage: Stage) -> bool:
        return self.fast_path and (stage.trains is None or EMBEDDING in stage.trains)


def _no_idle_steps(params: Params) -> Any:
    return np.zeros(len(params[EMBEDDING]["table"]), np.int32) if EMBEDDING in params else None
