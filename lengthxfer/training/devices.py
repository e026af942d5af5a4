"""Running one function on every device's share of a batch, through `jit` or `pmap`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lengthxfer.errors import UserError
from lengthxfer.storage import cache_folder

AXIS = "data"


@dataclasses.dataclass(frozen=True)
class Devices:
    """A batch is cut into `shards`, of which each device takes `accumulation` in turn."""

    members: tuple[Any, ...]  # Of all processes, in the order of the processes.
    parallel: str = "jit"
    accumulation: int = 1

    def __post_init__(self) -> None:
        if self.parallel == "pmap" and jax.process_count() > 1:
            raise UserError("several processes need train.parallel=jit")

    @property
    def is_one_cpu(self) -> bool:
        return [device.platform for device in self.members] == ["cpu"]

    @property
    def shards(self) -> int:
        return len(self.members) * self.accumulation

    @property
    def own_shards(self) -> range:
        """Those that this process must supply."""
        each = self.shards // jax.process_count()
        return range(each * jax.process_index(), each * (jax.process_index() + 1))

    def replicate(self, tree: Any) -> Any:
        """A fresh copy on every device, safe to donate."""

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
        return lambda shared, shards: mapped(shared, jax.tree.map(self._hand_out, shards))

    def _hand_out(self, shards: np.ndarray) -> Any:
        if self.parallel == "pmap":
            return shards.reshape(len(self.members), self.accumulation, *shards.shape[1:])
        if jax.process_count() == 1:
            return shards
        own = shards[self.own_shards] if len(shards) == self.shards else shards
        return jax.make_array_from_process_local_data(self._sharding(AXIS), own)

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(self.members, (AXIS,)), PartitionSpec(*axes))


def keep_compiled_programs() -> None:
    """Lets later runs reuse this run's compilations, unless JAX has a cache of its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
