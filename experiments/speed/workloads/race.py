"""Timing two implementations of one workload, in turns."""

import dataclasses
import functools
import gc
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

_TURNS = 5
_HEAP_BYTES = 800 << 20  # Below the size at which the allocator returns memory.


@dataclasses.dataclass(frozen=True)
class Workload:
    """The same work for our code and for its peer.

    Attributes:
        warm_up: One item of each shape. Their time is reported apart, as compilation.
        tokens: In all the timed items.
        ours, peer: Each does one item, and returns something on the host, so that it has ended.
        check: Fails unless the two compute the same thing. It comes last, as it would compile.
        operations: Those of our matrix products on all the timed items, where they are counted.
    """

    warm_up: Sequence[Any]
    items: Sequence[Any]
    tokens: int
    ours: Callable[[Any], Any]
    peer: Callable[[Any], Any]
    check: Callable[[], None] | None = None
    operations: float | None = None


def race(workload: Workload) -> dict[str, float]:
    """Times the two sides in turns, checks them, and returns the figures."""
    sides, items = (workload.ours, workload.peer), workload.items
    first = [_seconds(side, workload.warm_up) for side in sides]
    gc.freeze()  # Or one side would pay for a sweep over both frameworks' objects.
    np.ones(_HEAP_BYTES, np.uint8)  # Each side breaks up the other's heap. Fresh pages are slow.
    cuts = np.linspace(0, len(items), min(_TURNS, len(items)) + 1).astype(int)
    turns = np.array(
        [[_seconds(side, items[a:b]) for side in sides] for a, b in itertools.pairwise(cuts)]
    )
    if workload.check:
        workload.check()
    (ours, peer), ratios = turns.sum(axis=0), turns[:, 1] / turns[:, 0]
    figures = {
        "ratio": peer / ours,
        "lowest_ratio": ratios.min(),
        "highest_ratio": ratios.max(),
        "items": len(items),
        "ours_ms": 1e3 * ours / len(items),
        "peer_ms": 1e3 * peer / len(items),
        "ours_tokens_per_second": workload.tokens / ours,
        "peer_tokens_per_second": workload.tokens / peer,
        "ours_warm_up_seconds": first[0],
        "peer_warm_up_seconds": first[1],
    }
    if workload.operations:
        peak = matrix_product_peak()
        figures |= {"peak_gflops": peak / 1e9, "share_of_peak": workload.operations / ours / peak}
    return {name: round(float(value), 3) for name, value in figures.items()}


def matrix_product_peak() -> float:
    """Returns the operations a second in the fastest of some large products."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix, product = (
        jax.numpy.ones((size, size)),
        jax.jit(functools.partial(jax.numpy.matmul, precision="highest")),
    )
    runs = (_seconds(lambda x: product(x, x).block_until_ready(), [matrix], 0) for _ in range(40))
    return 2 * size**3 / min(runs)


def _seconds(side: Callable[[Any], Any], items: Sequence[Any], rest: float = 0.1) -> float:
    time.sleep(rest)  # Lets the other side's threads stop spinning.
    started = time.perf_counter()
    for item in items:
        side(item)
    return time.perf_counter() - started


def check_steps(new_sides: Callable[[], Sequence[Callable]], batches: Sequence[Any]) -> None:
    check_same(*[list(map(side, batches)) for side in new_sides()])


def check_same(ours: Any, peer: Any) -> None:
    np.testing.assert_allclose(
        ours, peer, rtol=1e-3, atol=1e-4, err_msg="the two sides compute different things"
    )
