"""A method's compiled steps."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import optax

from lengthxfer.training import row_updates
from lengthxfer.training.devices import Devices
from lengthxfer.training.stages import Stage
from lengthxfer.training.step import Params, TrainState, initial_state, make_step


class Trainer:
    """One step per stage, shared by all the runs of a method, such as its folds."""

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
            if fast_path and stage.moves("embedding"):
                step = row_updates.on_batch_rows(step)
            self.steps.append(devices.compile(step, donate=True))

    def start_stage(self, index: int, params: Params, key: jax.Array) -> TrainState:
        """Each stage has a fresh optimiser and its own random stream."""
        key = jax.random.fold_in(key, index)
        state = initial_state(params, self.stages[index], self._optimizer, key)
        replicated: TrainState = self.devices.replicate(state)
        return replicated

    def adopt(self, state: TrainState) -> TrainState:
        """Readies a restored state, which the fast path may have written, for these steps."""
        return state if self.fast_path or state.idle_steps is None else row_updates.catch_up(state)
