"""Several processes that train one model. With a single process, all of this is a no-op."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lengthxfer.errors import UserError


def join(
    detect: bool, coordinator: str | None, processes: int | None, process_id: int | None
) -> None:
    """Connects to the other processes. Only `detect` makes JAX look for a cluster."""
    if not detect and (coordinator, processes, process_id) == (None, None, None):
        return
    if not detect and not (":" in (coordinator or "") and process_id in range(processes or 0)):
        raise UserError(
            "give --coordinator=HOST:PORT, --processes=N and a --process-id from 0 to N - 1"
        )
    # JAX's own service would swallow SIGTERM, which the training loop handles.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        if detect:
            jax.distributed.initialize(coordinator, processes, process_id)
        else:
            jax.distributed.initialize(
                coordinator,
                processes,
                process_id,
                coordinator_bind_address=coordinator,
                cluster_detection_method="deactivate",
            )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"could not join the other processes: {error}") from error
    anywhere(False)  # Opens the connections now, while no process is far ahead.


def is_leader() -> bool:
    """The one process that logs, prints and writes everything but checkpoints."""
    return jax.process_index() == 0


def anywhere(*flags: bool) -> list[bool]:
    """For each flag, whether any process has it set. All processes must call this together."""
    if jax.process_count() == 1:
        return list(flags)
    return [bool(flag) for flag in multihost_utils.process_allgather(np.array(flags)).any(axis=0)]


def on_leader(action: Callable[[], Any]) -> Any:
    """The leader acts, and all get its JSON-like result. If it fails, the others stop too.

    The others never read what it has just written: a shared file system may lag.
    """
    if jax.process_count() == 1:
        return action()
    try:
        message = json.dumps(action() if is_leader() else None).encode()
    except BaseException:
        anywhere(True)
        raise
    if anywhere(False)[0]:
        raise UserError("process 0 failed; its output says why")
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    own = np.frombuffer(message.ljust(size)[:size], np.uint8)
    return json.loads(multihost_utils.broadcast_one_to_all(own).astype(np.uint8).tobytes())
