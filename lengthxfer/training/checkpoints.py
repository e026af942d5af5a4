"""Orbax checkpoints of a training: its progress, and its arrays with their checksums.

The arrays are `best`, the weights that validated best, and `state`.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from lengthxfer import migrations
from lengthxfer.errors import UserError
from lengthxfer.storage import fingerprint, folder_path, is_remote
from lengthxfer.training.progress import Progress


class Checkpoints:
    """Keeps the newest checkpoints. An old one goes only once a new one is whole."""

    def __init__(self, folder: epath.Path, keep: int) -> None:
        self._folder = folder if is_remote(folder) else folder.resolve()
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def latest(self) -> "Checkpoint | None":
        step = self._manager.latest_step()
        return None if step is None else Checkpoint(self._folder / str(step))

    def save(self, progress: Progress, arrays: dict[str, Any]) -> None:
        """Copies the arrays to the host, and writes them while training goes on."""
        record = dataclasses.asdict(progress) | {"array_checksums": _checksums(arrays)}
        record |= {"checksum": fingerprint(record), "format_version": migrations.CHECKPOINT.version}
        items = ocp.args.Composite(
            progress=ocp.args.JsonSave(record), arrays=ocp.args.StandardSave(arrays)
        )
        with self._writing():
            self._manager.save(progress.step, args=items, force=True)

    def close(self) -> None:
        """Returns once the last checkpoint is whole."""
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax and TensorStore raise bare Exceptions too.
            problem = f"could not write a checkpoint in {self._folder} ({_cause(error)})"
            raise UserError(f"{problem}; earlier ones are kept") from error


class Checkpoint:
    """The folder of one step. Whatever is read from it is verified."""

    def __init__(self, name: str | epath.Path) -> None:
        folder = folder_path(name)
        self.folder = folder if is_remote(folder) else folder.resolve()
        if not self.folder.exists():
            raise UserError(f"there is no checkpoint {name}; name one as WORKDIR/checkpoints/STEP")
        with self._reading():
            record = json.loads((self.folder / "progress" / "metadata").read_bytes())
            version, checksum = record.pop("format_version"), record.pop("checksum", None)
            migrations.CHECKPOINT.check(version, self.folder)
            if checksum != (fingerprint(record) if "array_checksums" in record else None):
                raise self._unreadable("its record does not match its checksum")
            record = migrations.CHECKPOINT.upgraded(record, version, self.folder)
            self.has_final_state = record.pop("has_final_state", True)
            self._checksums = record.pop("array_checksums")
            self.progress = Progress(**record)

    @staticmethod
    def exists(name: str) -> bool:
        return bool((folder_path(name) / "progress" / "metadata").exists())

    @property
    def workdir(self) -> epath.Path:
        return self.folder.parent.parent

    def arrays(self, like: Any) -> Any:
        """Restores arrays with the shapes and layout of `like`, whatever devices saved them."""
        template = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        return self._restore(template)

    def weights(self) -> dict[str, Any]:
        """Restores to the host the weights of its step or, if its stage is over, the best."""
        with self._reading():
            stored = ocp.StandardCheckpointHandler().metadata(self.folder / "arrays").tree
        arrays = self._restore(jax.tree.map(lambda x: np.empty(x.shape, x.dtype), stored), False)
        part = "params" if self.progress.stage_step else "best"
        weights = arrays["state"]["params"] if part == "params" else arrays["best"]
        self._verify({part: _checksum(weights)})
        return dict(weights)

    def _restore(self, template: Any, verify: bool = True) -> Any:
        with self._reading(), ocp.Checkpointer(ocp.StandardCheckpointHandler()) as reader:
            arrays = reader.restore(self.folder / "arrays", args=ocp.args.StandardRestore(template))
        if verify:
            self._verify(_checksums(arrays))
        return arrays

    def _verify(self, found: dict[str, Any]) -> None:
        if self._checksums and any(self._checksums[name] != int(found[name]) for name in found):
            raise self._unreadable("its arrays do not match their checksums")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            raise self._unreadable(_cause(error)) from error

    def _unreadable(self, cause: str) -> UserError:
        names = (path.name for path in self.folder.parent.iterdir())
        earlier = [int(x) for x in names if x.isdecimal() and x != self.folder.name]
        outcome = f"continue from step {max(earlier)}" if earlier else "train this part again"
        return UserError(
            f"could not read the checkpoint {self.folder} ({cause}); remove the cause and repeat "
            f"the command or, if the checkpoint is damaged, move it out of its folder to {outcome}"
        )


def _checksums(arrays: dict[str, Any]) -> dict[str, int]:
    parts = {"best": arrays["best"], **arrays.get("state", {})}
    return {name: int(value) for name, value in jax.device_get(_checksum_each(parts)).items()}


@jax.jit
def _checksum_each(parts: dict[str, Any]) -> dict[str, jax.Array]:
    return {name: _checksum(part) for name, part in parts.items()}


@jax.jit
def _checksum(tree: Any) -> jax.Array:
    """Sums the bits of 32-bit arrays under odd weights, so that any changed value shows.

    The sum is of integers, modulo 2^32, and so the same under every layout.
    """
    total = jnp.uint32(0)
    for array in jax.tree.leaves(tree):
        weights = 2 * jnp.arange(array.size, dtype=jnp.uint32).reshape(array.shape) + 1
        total = 31 * total + (jax.lax.bitcast_convert_type(array, jnp.uint32) * weights).sum()
    return total


def _cause(error: BaseException) -> str:
    """Returns the first line of the error at the root of a chain."""
    while error.__cause__:
        error = error.__cause__
    message = re.sub(r" \[(source locations|tensorstore_spec).*", "", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {message if len(message) < 300 else '...' + message[-300:]}"
