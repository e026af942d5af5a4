"""Where arrays lie, and running a function on every device's share of a batch."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lengthxfer.errors import UserError
from lengthxfer.ops.products import true_float32

AXIS = "data"
_WHOLE = PartitionSpec()
# For a CPU, XLA would drop the barriers that keep each layer's gathers in their turn.
_KEEPING_BARRIERS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of a run. A batch is cut into `shards`, and each takes `accumulation` in turn."""

    members: tuple[Any, ...]  # Of all processes, in the order of the processes.
    parallel: str = "jit"
    accumulation: int = 1
    allow_fast_path: bool = True
    sharding: str = "replicated"

    @classmethod
    def all(cls, train: Mapping[str, Any]) -> Self:
        """Returns every device of every process, to be used as a config's `train` keys say."""
        members = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        parallel, accumulation, sharding = (
            train["parallel"],
            train["accumulation"],
            train["sharding"],
        )
        return cls(tuple(members), parallel, accumulation, train.get("fast_path", True), sharding)

    @classmethod
    def first(cls) -> Self:
        return cls(tuple(jax.local_devices()[:1]))

    def __post_init__(self) -> None:
        if self.parallel == "pmap" and jax.process_count() > 1:
            raise UserError("several processes need train.parallel=jit")

    @property
    def use_fast_path(self) -> bool:
        """Whether a CNN takes the CPU's shortcuts: packed convolutions and row-wise updates.

        They give the plain path's results.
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

    def spec(self, array: Any) -> PartitionSpec:
        """Returns how an array of the state is laid out. FSDP cuts a matrix's longest axis."""
        count = len(self.members)
        axes = [axis for axis, size in enumerate(array.shape) if size % count == 0]
        if self.sharding != "fsdp" or count == 1 or array.ndim < 2 or not axes:
            return _WHOLE
        return PartitionSpec(*[None] * max(axes, key=lambda axis: array.shape[axis]), AXIS)

    def shardings(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: self._named(self.spec(array)), tree)

    def place(self, tree: Any) -> Any:
        """Puts a fresh copy of a state's arrays on the devices, which is safe to donate."""

        def copy(array: Any, sharding: NamedSharding) -> jax.Array:
            if isinstance(array, jax.Array) and array.sharding.is_equivalent_to(
                sharding, array.ndim
            ):
                return jax.device_put(array, sharding, may_alias=False)
            own = np.array(array)  # A CPU device may use this very memory.
            return jax.make_array_from_callback(own.shape, sharding, own.__getitem__)

        return jax.tree.map(copy, tree, self.shardings(tree))

    def to_host(self, tree: Any) -> Any:
        """Fetches arrays whole. All processes must call this together."""
        if jax.process_count() > 1:
            tree = jax.jit(lambda arrays: arrays, out_shardings=self._named(_WHOLE))(tree)
        return jax.device_get(tree)

    def distribute(self, batch: Any) -> Any:
        """Sends a batch's shards to their devices. It takes all, or just this process's own."""

        def send(shards: np.ndarray) -> Any:
            if self.parallel == "pmap":
                return shards.reshape(len(self.members), self.accumulation, *shards.shape[1:])
            sharding = self._named(PartitionSpec(AXIS))
            if jax.process_count() == 1:  # A CPU reads the host's memory as it is.
                is_host = self.members[0].platform == "cpu"
                return shards if is_host else jax.device_put(shards, sharding)
            own = shards[self.own_shards] if len(shards) == self.shards else shards
            return jax.make_array_from_process_local_data(sharding, own)

        return jax.tree.map(send, batch)

    def on_each(
        self, function: Callable[[Any, Any], Any], takes: Any = _WHOLE, gives: Any = _WHOLE
    ) -> Callable[[Any, Any], Any]:
        """Maps `function(shared, shards)` over the devices, within a function to `compile`.

        A device's shards lie on a leading axis. `takes` and `gives` are the specs of `shared` and
        of the result. The function sums or gathers over `AXIS` itself.
        """
        if self.parallel == "pmap":  # It has mapped the whole compiled function.
            return function
        return jax.shard_map(
            function,
            mesh=self._named(_WHOLE).mesh,
            in_specs=(takes, PartitionSpec(AXIS)),
            out_specs=gives,
            check_vma=False,  # As under pmap, where no gradient is summed implicitly.
        )

    def map_dealt(self, function: Callable[[jax.Array], jax.Array], stack: jax.Array) -> jax.Array:
        """Applies `function` to a stack of arrays, of which each device takes its own few."""
        count = len(self.members)
        if count == 1:
            return function(stack)
        padded = jnp.pad(stack, [(0, -len(stack) % count), *[(0, 0)] * (stack.ndim - 1)])
        if self.parallel == "pmap":
            own = padded.reshape(count, -1, *stack.shape[1:])[jax.lax.axis_index(AXIS)]
            return jnp.asarray(jax.lax.all_gather(function(own), AXIS, tiled=True))[: len(stack)]
        on_each = self.on_each(lambda _, own: function(own), gives=PartitionSpec(AXIS))
        return jnp.asarray(on_each(None, padded))[: len(stack)]

    def constrain(self, tree: Any) -> Any:
        """Keeps a new state in its layout, within a compiled function."""
        if self.parallel == "pmap" or len(self.members) == 1:
            return tree
        return jax.lax.with_sharding_constraint(tree, self.shardings(tree))

    def compile(self, function: Callable[[Any, Any], Any], *, donate: bool) -> Any:
        """Compiles `function(shared, batch)`, for a batch from `distribute`."""
        in_full_precision = true_float32()(function)
        donated = (0,) if donate else ()
        if self.parallel == "jit":
            is_cpu = self.members[0].platform == "cpu"
            options = _KEEPING_BARRIERS if is_cpu and self.sharding == "fsdp" else None
            return jax.jit(in_full_precision, donate_argnums=donated, compiler_options=options)
        return jax.pmap(
            in_full_precision,
            AXIS,
            in_axes=(None, 0),
            out_axes=None,
            devices=self.members,
            donate_argnums=donated,
        )

    def _named(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(Mesh(self.members, (AXIS,)), spec)


class _Part(struct.PyTreeNode, nn.meta.AxisMetadata[jax.Array]):
    """A device's part of a parameter. Flax unboxes it, and so gathers it, where it is read.

    Under `nn.remat` a layer's weights are then whole only while that layer is computed.
    """

    value: jax.Array
    axis: int = struct.field(pytree_node=False)

    def unbox(self) -> jax.Array:
        return jnp.asarray(jax.lax.all_gather(self.value, AXIS, axis=self.axis, tiled=True))

    def _unchanged(self, *_: Any) -> Any:
        return self

    replace_boxed = add_axis = remove_axis = _unchanged  # type: ignore[assignment]


def gathered_when_read(params: Any, specs: Any) -> Any:
    """Lets a model read parts as whole arrays. The backward pass sums and cuts their gradients."""
    return jax.tree.map(lambda x, spec: _Part(x, len(spec) - 1) if spec else x, params, specs)


def sum_over_shards(function: Callable[[Any], Any], shards: Any) -> Any:
    """Adds up `function(shard)` over this device's shards, one at a time."""
    first = jax.tree.map(lambda array: array[0], shards)
    if count_shards(shards) == 1:
        return function(first)

    def add(total: Any, shard: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(shard)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return jax.lax.scan(add, zeros, shards)[0]


def sum_over_devices(tree: Any) -> Any:
    # On one device, XLA would still copy every array.
    return jax.lax.psum(tree, AXIS) if jax.lax.axis_size(AXIS) > 1 else tree


def count_shards(shards: Any) -> int:
    return len(jax.tree.leaves(shards)[0])
