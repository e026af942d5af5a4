"""Timing two implementations of one workload, in turns."""

import dataclasses
import gc
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from lengthxfer.ops.products import matmul, true_float32

_TURNS = 5
_HEAP_BYTES = 800 << 20  # Below the size at which the allocator returns memory.


@dataclasses.dataclass(frozen=True)
class Workload:
    """The same work for our code and for its peer.

    Attributes:
        warm_up: One item of each shape. Their time is reported apart, as compilation.
        tokens: In all the timed items.
        ours: Does one item, and returns something on the host, so that it has ended.
        peers: The same, under each setting that a user might try. The fastest is the peer.
        check: Fails unless the two compute the same thing. It comes last, as it would compile.
        operations: Those of our matrix products on all the timed items, where they are counted.
        dtype: Of those products.
        inexact: Settings that give other results, and so are only shown.
    """

    warm_up: Sequence[Any]
    items: Sequence[Any]
    tokens: int
    ours: Callable[[Any], Any]
    peers: dict[str, Callable[[Any], Any]]
    check: Callable[[], None] | None = None
    operations: float | None = None
    dtype: str = "float32"
    inexact: Sequence[str] = ()


def race(workload: Workload) -> dict[str, Any]:
    """Finds the peer's best setting, times the two sides in turns, and checks them."""
    items, every = workload.items, {"ours": workload.ours} | workload.peers
    first = {name: _seconds(side, workload.warm_up) for name, side in every.items()}
    gc.freeze()  # Or one side would pay for a sweep over both frameworks' objects.
    np.ones(_HEAP_BYTES, np.uint8)  # Each side breaks up the other's heap. Fresh pages are slow.
    sample = items[::_TURNS]
    tried = {name: _seconds(side, sample) for name, side in every.items()}
    best = min(workload.peers.keys() - set(workload.inexact), key=tried.__getitem__)
    sides = workload.ours, workload.peers[best]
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
        "ours_warm_up_seconds": first["ours"],
        "peer_warm_up_seconds": first[best],
    }
    if workload.operations:
        peak = matrix_product_peak(workload.dtype)
        figures |= {"peak_gflops": peak / 1e9, "share_of_peak": workload.operations / ours / peak}
    settings = {name: round(tried[name] / tried["ours"], 2) for name in workload.peers}
    rounded = {name: round(float(value), 3) for name, value in figures.items()}
    return rounded | {"setting": best, "ratio_by_setting": settings}


def matrix_product_peak(dtype: str) -> float:
    """Returns the operations a second in the fastest of some large products."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix, product = jax.numpy.ones((size, size), dtype), jax.jit(true_float32()(matmul))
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
