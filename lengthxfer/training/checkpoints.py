"""Orbax checkpoints of a training run: its place in the plan, and its arrays."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from lengthxfer.errors import UserError
from lengthxfer.storage import check_version, is_remote
from lengthxfer.training.progress import Progress

FORMAT_VERSION = 1


class Checkpoints:
    """Keeps the newest checkpoint. An older one goes only once the new one is whole."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder if is_remote(folder) else folder.resolve()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, progress: Progress, arrays: Any) -> None:
        record = {"format_version": FORMAT_VERSION, **dataclasses.asdict(progress)}
        items = ocp.args.Composite(
            progress=ocp.args.JsonSave(record), arrays=ocp.args.StandardSave(arrays)
        )
        self._manager.save(progress.step, args=items, force=True)

    def latest_progress(self) -> Progress | None:
        if self._manager.latest_step() is None:
            return None
        with self._reading():
            record = self._restore(progress=ocp.args.JsonRestore())["progress"]
            check_version(record.pop("format_version"), FORMAT_VERSION, self._folder)
            return Progress(**record)

    def latest_arrays(self, like: Any) -> Any:
        """Restores the arrays as NumPy ones, whatever devices and processes saved them."""
        template = jax.tree.map(lambda array: np.empty(array.shape, array.dtype), like)
        with self._reading():
            return self._restore(arrays=ocp.args.StandardRestore(template))["arrays"]

    def close(self) -> None:
        self._manager.close()

    def _restore(self, **items: Any) -> Any:
        return self._manager.restore(self._manager.latest_step(), args=ocp.args.Composite(**items))

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Orbax and TensorStore raise bare Exceptions too.
            raise UserError(
                f"the checkpoint in {self._folder} is damaged ({str(error)[:200]}); "
                "delete that folder to train this part again"
            ) from error
