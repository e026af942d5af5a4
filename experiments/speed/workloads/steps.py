"""Our side of a timed training: a method on one device, and its step as a plain function."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from ml_collections import ConfigDict

from lengthxfer.batching.batches import Batch
from lengthxfer.data.splits import Splits
from lengthxfer.fitting.fit import build_method
from lengthxfer.methods.gradient import GradientMethod
from lengthxfer.training.devices import Devices
from lengthxfer.training.stages import Params
from lengthxfer.training.step import Trainer


@contextlib.contextmanager
def only_on(device: Any) -> Iterator[None]:
    """Makes the runs within the block use one device, where they would take them all."""
    with mock.patch.object(Devices, "all", return_value=Devices((device,))):
        yield


def method_on_first_device(config: ConfigDict, splits: Splits) -> GradientMethod:
    with only_on(jax.devices()[0]):
        method = build_method(config, splits)
    assert isinstance(method, GradientMethod)
    return method


def stepper(trainer: Trainer, params: Params) -> Callable[[Batch], float]:
    """Returns a function that takes the first stage's step on a batch, and gives its loss."""
    state = trainer.start_stage(0, params, jax.random.key(0))

    def step(batch: Batch) -> float:
        nonlocal state
        batch = trainer.devices.distribute(batch)
        state, losses = jax.block_until_ready(trainer.step_fns[0](state, batch))
        return float(losses["loss"])

    return step
