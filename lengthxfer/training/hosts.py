"""Several processes that train one model. With a single process, all of this is a no-op."""

import concurrent.futures
import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lengthxfer.errors import UserError

_POLL_SECONDS = 0.25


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
    # With JAX 0.12, processes hang in the first collective that they load from a cache of
    # compiled programs, which would be after every restart.
    jax.config.update("jax_enable_compilation_cache", False)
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
                # JAX's default is every interface, which a cluster needs and a test does not.
                coordinator_bind_address=coordinator if _is_loopback(coordinator) else None,
                cluster_detection_method="deactivate",
            )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"could not join the other processes: {error}") from error
    any_process(False)  # Opens the connections now, while no process is far ahead.


def _is_loopback(address: str | None) -> bool:
    return (address or "").startswith(("127.", "localhost:", "[::1]:"))


def is_leader() -> bool:
    """Tells whether this is the one process that logs, prints and writes results."""
    return jax.process_index() == 0


def any_process(*flags: bool) -> list[bool]:
    """Tells for each flag whether any process has it set. All must call this together."""
    if jax.process_count() == 1:
        return list(flags)
    return [bool(flag) for flag in multihost_utils.process_allgather(np.array(flags)).any(axis=0)]


class Poll:
    """Asks whether any process has some flags set, and reads the answer at the next turn.

    No process therefore waits for another, or for its own devices.
    """

    def __init__(self) -> None:
        self._answer: jax.Array | None = None

    def start(self, flags: Callable[[], Sequence[bool]]) -> None:
        if jax.process_count() > 1:
            sharding = NamedSharding(Mesh(jax.devices(), "all"), PartitionSpec("all"))
            own = np.tile(flags(), (jax.local_device_count(), 1))
            self._answer = _any_row(jax.make_array_from_process_local_data(sharding, own))

    def result(self, flags: Callable[[], Sequence[bool]]) -> Sequence[bool]:
        """Returns the answer to the last `start`. A single process reads its flags at once."""
        if jax.process_count() == 1:
            return flags()
        return [False] * len(flags()) if self._answer is None else self._answer.tolist()


@jax.jit
def _any_row(flags: jax.Array) -> jax.Array:
    return flags.any(axis=0)


def on_leader(action: Callable[[], Any]) -> Any:
    """Calls `action` on the leader, and gives all its JSON-like result, or stops all if it fails.

    The others never read what it has just written: a shared file system may lag.
    """
    if jax.process_count() == 1:
        return action()
    try:
        message = json.dumps(action() if is_leader() else None).encode()
    except BaseException:
        any_process(True)
        raise
    if any_process(False)[0]:
        raise UserError("process 0 failed; its output says why")
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    own = np.frombuffer(message.ljust(size)[:size], np.uint8)
    return json.loads(multihost_utils.broadcast_one_to_all(own).astype(np.uint8).tobytes())


def on_leader_patiently(action: Callable[[], Any]) -> Any:
    """Does as `on_leader`, for an action that may take hours."""
    with without_time_limit():
        result = action() if is_leader() else None
    return on_leader(lambda: result)


@contextlib.contextmanager
def without_time_limit() -> Iterator[None]:
    """Waits until every process has left the block, which must hold no collective.

    One long collective would time out, so a thread of each process asks in many short ones
    whether any is still busy. If one process fails, all do.
    """
    done, succeeded = threading.Event(), threading.Event()

    def any_failed() -> bool:
        busy = True
        while busy:
            is_done = done.wait(_POLL_SECONDS)
            busy, failed = any_process(not is_done, is_done and not succeeded.is_set())
        return failed

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        polling = thread.submit(any_failed)
        try:
            yield
            succeeded.set()
        finally:
            done.set()
    if polling.result():
        raise UserError("another process failed; its output says why")
