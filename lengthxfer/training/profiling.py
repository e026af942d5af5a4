"""Measuring a training's speed: a JAX trace of a few steps, and its model FLOP utilisation."""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from lengthxfer.ops.products import has_fast_bfloat16, matmul

_WARM_UP_STEPS, _TRACED_STEPS = 2, 10  # The first steps compile.
_log = logging.getLogger(__name__)
# Dense bfloat16 operations a second, from the makers' data sheets, by a part of `device_kind`.
_PEAKS = {
    "TPU v4": 275e12,
    "TPU v5 lite": 197e12,
    "TPU v5": 459e12,
    "TPU v6": 918e12,
    "A100": 312e12,
    "H100 80GB HBM3": 989e12,
    "H200": 989e12,
}


@dataclasses.dataclass
class _Request:
    folder: str
    steps_begun: int = 0

    @property
    def is_tracing(self) -> bool:
        return _WARM_UP_STEPS < self.steps_begun <= _WARM_UP_STEPS + _TRACED_STEPS


_requests: list[_Request] = []


@contextlib.contextmanager
def tracing(folder: str) -> Iterator[None]:
    """Any training within this block leaves a trace in `folder`."""
    _requests.append(request := _Request(folder))
    try:
        yield
    finally:
        _requests.pop()
        if request.is_tracing:
            jax.profiler.stop_trace()
    if request.steps_begun > _WARM_UP_STEPS:
        _log.info("Profile: %s", folder)
    else:
        _log.warning("warning: no profile, since under %d steps were left", _WARM_UP_STEPS + 1)


def step(number: int) -> contextlib.AbstractContextManager[object]:
    """Marks one step, and starts or ends the trace if it is due."""
    for request in _requests:
        was_tracing = request.is_tracing
        request.steps_begun += 1
        if request.is_tracing and not was_tracing:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # It would slow the host, and bury the device's work.
            jax.profiler.start_trace(request.folder, profiler_options=options)
        elif was_tracing and not request.is_tracing:
            jax.profiler.stop_trace()
    return jax.profiler.StepTraceAnnotation("train", step_num=number)


def training_flops(forward: Any) -> float:
    """Returns three times the operations in a jaxpr's matrix products and convolutions.

    That is the usual count for a forward and a backward pass. Padding counts as work, and
    rematerialisation does not.
    """
    return 3 * _count(getattr(forward, "jaxpr", forward))


def _count(jaxpr: Any) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            shape, axes = equation.invars[1].aval.shape, params["dimension_numbers"]
            summed = axes[0][1] if name == "dot_general" else axes.rhs_spec[1:]
            total += 2 * equation.outvars[0].aval.size * math.prod(shape[axis] for axis in summed)
        elif inner := [_count(each) for each in core.jaxprs_in_params(params)]:
            # Branches are other forms of the same work, and a scan repeats its body.
            total += max(inner) * (params["length"] if name == "scan" else 1)
    return total


@functools.cache
def peak_flops(device: Any) -> float:
    """Returns a device's operations a second: as its maker states them, or else as measured."""
    if stated := [value for kind, value in _PEAKS.items() if kind in device.device_kind]:
        return stated[0]
    size = 1024 if device.platform == "cpu" else 8192
    dtype = "bfloat16" if has_fast_bfloat16() else "float32"
    matrix, seconds, product = jnp.ones((size, size), dtype, device=device), [], jax.jit(matmul)
    for _ in range(6):
        started = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return float(2 * size**3 / min(seconds))
