"""The one training step, and its compiled form for each stage of a method."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.sharding import PartitionSpec

from lengthxfer.batching.batches import Batch
from lengthxfer.training import profiling
from lengthxfer.training.devices import (
    Devices,
    gathered_when_read,
    sum_over_devices,
    sum_over_shards,
)
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.row_updates import EMBEDDING, DeferredDecay, on_batch_rows
from lengthxfer.training.stages import Mean, Params, Stage

Metrics = dict[str, jax.Array]


class TrainState(struct.PyTreeNode):
    params: Params
    optimizer: optax.OptState  # Of the parameters that this stage trains.
    key: jax.Array  # Raw key data; the step is folded into it.
    step: jax.Array  # Within the stage.


Step = Callable[[TrainState, Batch], tuple[TrainState, Metrics]]


def make_step(model: nn.Module, stage: Stage, optimizer: Optimizer, devices: Devices) -> Step:
    """Returns one update on the sum of a stage's loss terms."""

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        specs = jax.tree.map(devices.spec, state.params)
        key = jax.random.key_data(
            jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
        )
        gradients, metrics = devices.on_each(
            functools.partial(_gradients, model, stage, specs),
            takes=(specs, PartitionSpec()),
            gives=(stage.trained(specs), PartitionSpec()),
        )((state.params, key), batch)

        trained = stage.trained(state.params)
        updates, optimizer_state = optax.with_extra_args_support(optimizer.transform).update(
            gradients, state.optimizer, trained, devices=devices
        )
        params = state.params | optax.apply_updates(trained, updates)
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        metrics["learning_rate"] = jnp.asarray(optimizer.learning_rate(state.step), jnp.float32)
        new_state = TrainState(params, optimizer_state, state.key, state.step + 1)
        return devices.constrain(new_state), metrics

    return step


def _gradients(
    model: nn.Module, stage: Stage, specs: Any, shared: tuple[Params, jax.Array], shards: Batch
) -> tuple[Params, Metrics]:
    """Returns the gradient of the whole batch's loss, as each device computes it."""
    params, key = shared

    @jax.jit  # So that the passes below share one trace.
    def terms(trained: Params, shard: Batch) -> dict[str, Mean]:
        variables = {"params": gathered_when_read(params | trained, specs)}
        rngs = {"dropout": jax.random.wrap_key_data(key)}
        outputs = model.apply(variables, shard.inputs, train=True, rngs=rngs)
        return {name: term(outputs, shard) for name, term in stage.terms.items()}

    trained = stage.trained(params)

    def count(shard: Batch) -> tuple[dict[str, jax.Array], Metrics]:
        # These depend on the batch alone, so XLA drops the model from this pass.
        rows = {name: mean.size for name, mean in terms(trained, shard).items()}
        operations = profiling.training_flops(terms.trace(trained, shard).jaxpr)
        return rows, {"tokens": shard.tokens(), "flops": jnp.float32(operations)}

    rows, work = sum_over_devices(sum_over_shards(count, shards))

    def shard_loss(trained: Params, shard: Batch) -> tuple[jax.Array, Metrics]:
        """Returns what a shard adds to the loss of the whole batch."""
        losses = {
            f"{name}_loss": mean.total / jnp.maximum(rows[name], 1)
            for name, mean in terms(trained, shard).items()
        }
        loss = jnp.stack(list(losses.values())).sum()
        return loss, {"loss": loss} | losses

    differentiate = functools.partial(jax.grad(shard_loss, has_aux=True), trained)
    gradients, losses = sum_over_shards(differentiate, shards)
    # The gradients of gathered parameters are summed already.
    gradients = jax.tree.map(
        lambda x, spec: x if spec else sum_over_devices(x), gradients, stage.trained(specs)
    )
    return gradients, sum_over_devices(losses) | work


def held_out_averages(
    means: Callable[[Params, Batch], dict[str, Mean]], batches: Sequence[Batch], devices: Devices
) -> Callable[[Params], dict[str, float]]:
    """Returns a function that averages a shard's `means` over all the batches."""

    def add_up(params: Params, shards: Batch) -> Any:
        return sum_over_devices(sum_over_shards(functools.partial(means, params), shards))

    compiled = devices.compile(devices.on_each(add_up), donate=False)

    def average(params: Params) -> dict[str, float]:
        parts = [jax.device_get(compiled(params, devices.distribute(x))) for x in batches]
        sums = jax.tree.map(lambda *values: float(np.sum(values, dtype=float)), *parts)
        return {name: mean.total / max(mean.size, 1) for name, mean in sums.items()}

    return average


class Trainer:
    """The compiled step of each stage. All the folds of a method share one.

    With `fast_path`, a step updates only its batch's embedding rows; see `row_updates.py`.
    """

    def __init__(
        self,
        model: nn.Module,
        stages: Sequence[Stage],
        optimizers: Sequence[Optimizer],
        devices: Devices,
        *,
        fast_path: bool = False,
    ) -> None:
        self.stages, self.devices, self.fast_path = stages, devices, fast_path
        self._optimizers, self._has_table = optimizers, getattr(model, EMBEDDING, None) is not None
        self.step_fns = []
        for index, stage in enumerate(stages):
            step = make_step(model, stage, optimizers[index], devices)
            step = on_batch_rows(step) if self._updates_rows(index) else step
            self.step_fns.append(devices.compile(step, donate=True))

    def start_stage(self, index: int, params: Params, key: jax.Array, step: int = 0) -> TrainState:
        """Returns `first_state` on the devices. None ever holds more than its own part of it."""
        arguments = self.devices.place(params), np.asarray(jax.random.key_data(key)), np.int32(step)

        def first_state(params: Params, key: jax.Array, step: jax.Array) -> TrainState:
            return self.first_state(index, params, jax.random.wrap_key_data(key), step)

        shardings = self.devices.shardings(jax.eval_shape(first_state, *arguments))
        compiled = jax.jit(first_state, out_shardings=shardings, donate_argnums=0)
        state: TrainState = compiled(*arguments)
        return state

    def first_state(self, index: int, params: Params, key: jax.Array, step: Any = 0) -> TrainState:
        """Returns a stage's state at `step`, with a fresh optimiser and its own random stream."""
        step = jnp.asarray(step, jnp.int32)
        optimizer = self._optimizers[index].transform.init(self.stages[index].trained(params))
        if optax.tree.get_all_with_path(optimizer, "count"):
            optimizer = optax.tree.set(optimizer, count=step)
        if self._updates_rows(index):
            optimizer = DeferredDecay(optimizer, _no_idle_steps(params))
        key_data = jax.random.key_data(jax.random.fold_in(key, index))
        return TrainState(params, optimizer, key_data, step)

    def to_checkpoint(self, state: TrainState) -> dict[str, Any]:
        """Returns a state's arrays in one layout, so that either path can continue the other."""
        if isinstance(state.optimizer, DeferredDecay):
            optimizer, idle_steps = state.optimizer
        else:
            optimizer = state.optimizer
            idle_steps = self.devices.place(_no_idle_steps(state.params))
        return vars(state) | {"optimizer": optimizer, "idle_steps": idle_steps}

    def from_checkpoint(self, index: int, arrays: dict[str, Any]) -> TrainState:
        optimizer = DeferredDecay(arrays["optimizer"], arrays["idle_steps"])
        if not self._updates_rows(index):
            is_lazy = optimizer.idle_steps is not None and self._optimizers[index].is_adadelta
            optimizer = optimizer.applied() if is_lazy else optimizer.inner
        state = TrainState(arrays["params"], optimizer, arrays["key"], arrays["step"])
        placed: TrainState = self.devices.place(state)
        return placed

    def _updates_rows(self, index: int) -> bool:
        trainable = self.stages[index].trainable
        moves_table = self._has_table and (trainable is None or EMBEDDING in trainable)
        return self.fast_path and moves_table and self._optimizers[index].is_adadelta


def _no_idle_steps(params: Params) -> Any:
    return np.zeros(len(params[EMBEDDING]["table"]), np.int32) if EMBEDDING in params else None
