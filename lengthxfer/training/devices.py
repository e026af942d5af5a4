"""Running one function on every device's share of a batch, through `jit` or `pmap`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lengthxfer.storage import cache_folder

AXIS = "data"


@dataclasses.dataclass(frozen=True)
class Devices:
    members: tuple[Any, ...]
    parallel: str = "jit"

    @property
    def is_one_cpu(self) -> bool:
        return [device.platform for device in self.members] == ["cpu"]

    def replicate(self, tree: Any) -> Any:
        """A fresh copy on every device, safe to donate."""
        # device_put may alias its input even so, for NumPy arrays on a CPU.
        copy = jax.tree.map(jax.numpy.array, tree)
        return jax.device_put(copy, NamedSharding(self._mesh(), PartitionSpec()))

    def compile(self, function: Callable[[Any, Any], Any], *, donate: bool) -> Callable[..., Any]:
        """Compiles `function(shared, shard)` to take all shards, stacked on a leading axis.

        The function sums or gathers over `AXIS` itself, so all devices return the same.
        """
        donated = (0,) if donate else ()
        if self.parallel == "pmap":
            mapped: Callable[..., Any] = jax.pmap(
                function,
                AXIS,
                in_axes=(None, 0),
                out_axes=None,
                devices=self.members,
                donate_argnums=donated,
            )
            return mapped

        def on_one_device(shared: Any, shards: Any) -> Any:
            return function(shared, jax.tree.map(lambda array: array[0], shards))

        on_mesh = jax.shard_map(
            on_one_device,
            mesh=self._mesh(),
            in_specs=(PartitionSpec(), PartitionSpec(AXIS)),
            out_specs=PartitionSpec(),
            check_vma=False,  # As under pmap, where no gradient is summed implicitly.
        )
        return jax.jit(on_mesh, donate_argnums=donated)

    def _mesh(self) -> Mesh:
        return Mesh(self.members, (AXIS,))


def keep_compiled_programs() -> None:
    """Lets later runs reuse this run's compilations, unless JAX has a cache of its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
