"""Running one function on every device's share of a batch, through `jit` or `pmap`."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lengthxfer.errors import UserError

AXIS = "data"


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of a run. A batch is cut into `shards`, and each takes `accumulation` in turn."""

    members: tuple[Any, ...]  # Of all processes, in the order of the processes.
    parallel: str = "jit"
    accumulation: int = 1
    allow_fast_path: bool = True

    @classmethod
    def all(cls, config: Any) -> Self:
        """Returns every device of every process, to be used as the config's `train` keys say."""
        members = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        train = config.train
        return cls(tuple(members), train.parallel, train.accumulation, train.get("fast_path", True))

    @classmethod
    def first(cls) -> Self:
        return cls(tuple(jax.local_devices()[:1]))

    def __post_init__(self) -> None:
        if self.parallel == "pmap" and jax.process_count() > 1:
            raise UserError("several processes need train.parallel=jit")

    @property
    def use_fast_path(self) -> bool:
        """Whether a CNN takes the CPU's shortcuts: packed convolutions and row-wise updates.

        They give the plain path's results. This is the only place that chooses between the two.
        """
        return self.allow_fast_path and self.shards == 1 and self.members[0].platform == "cpu"

    @property
    def shards(self) -> int:
        return len(self.members) * self.accumulation

    @property
    def own_shards(self) -> range:
        """The shards that this process must supply."""
        each = self.shards // jax.process_count()
        return range(each * jax.process_index(), each * (jax.process_index() + 1))

    def replicate(self, tree: Any) -> Any:
        """Puts a fresh copy on every device, which is safe to donate."""

        def copy(array: Any) -> jax.Array:
            if isinstance(array, jax.Array) and array.sharding == self._sharding():
                return array.copy()
            own = np.array(array)  # A CPU device may use this very memory.
            return jax.make_array_from_callback(own.shape, self._sharding(), lambda _: own)

        return jax.tree.map(copy, tree)

    def compile(self, function: Callable[[Any, Any], Any], *, donate: bool) -> Callable[..., Any]:
        """Compiles `function(shared, shards)`, where a device's shards lie on a leading axis.

        The result takes all shards, or just this process's own. The function sums or
        gathers over `AXIS` itself, so that all devices return the same.
        """
        donated = (0,) if donate else ()
        if self.parallel == "pmap":
            mapped = jax.pmap(
                function,
                AXIS,
                in_axes=(None, 0),
                out_axes=None,
                devices=self.members,
                donate_argnums=donated,
            )
        else:
            on_mesh = jax.shard_map(
                function,
                mesh=self._sharding().mesh,
                in_specs=(PartitionSpec(), PartitionSpec(AXIS)),
                out_specs=PartitionSpec(),
                check_vma=False,  # As under pmap, where no gradient is summed implicitly.
            )
            mapped = jax.jit(on_mesh, donate_argnums=donated)
        return lambda shared, shards: mapped(shared, jax.tree.map(self._distribute, shards))

    def _distribute(self, shards: np.ndarray) -> Any:
        if self.parallel == "pmap":
            return shards.reshape(len(self.members), self.accumulation, *shards.shape[1:])
        if jax.process_count() == 1:
            return shards
        own = shards[self.own_shards] if len(shards) == self.shards else shards
        return jax.make_array_from_process_local_data(self._sharding(AXIS), own)

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(self.members, (AXIS,)), PartitionSpec(*axes))


def sum_over_shards(function: Callable[[Any], Any], shards: Any) -> Any:
    """Adds up `function(shard)` over this device's shards, one at a time, then over devices."""
    first = jax.tree.map(lambda array: array[0], shards)

    def add(total: Any, shard: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(shard)), None

    if count_shards(shards) == 1:
        total = function(first)
    else:
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
        total, _ = jax.lax.scan(add, zeros, shards)
    # On one device, XLA would still copy every array.
    return jax.lax.psum(total, AXIS) if jax.lax.axis_size(AXIS) > 1 else total


def count_shards(shards: Any) -> int:
    return len(jax.tree.leaves(shards)[0])
