"""A JAX profiler trace of a few training steps. Like the profiler, it is one for the process."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator

import jax

_WARM_UP_STEPS, _TRACED_STEPS = 2, 10  # The first steps compile.
_log = logging.getLogger(__name__)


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
