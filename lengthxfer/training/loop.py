"""The one training loop: stages in turn, each with validation, early stopping and checkpoints.

The host runs ahead of the devices. Batches are prefetched, metrics are fetched late and in bulk,
and checkpoints are written in the background.
"""

import contextlib
import dataclasses
import hashlib
import logging
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Self

import grain
import jax
import jax.numpy as jnp
from etils import epath

from lengthxfer.batching.batches import Batch
from lengthxfer.console import on_sigterm
from lengthxfer.errors import Terminated, UserError
from lengthxfer.storage import atomic_file
from lengthxfer.training import hosts, profiling
from lengthxfer.training.checkpoints import Checkpoint, Checkpoints
from lengthxfer.training.logs import Diverged, TrainingLog
from lengthxfer.training.optimizers import averaged_weights
from lengthxfer.training.progress import ACCURACY, LOSS, History, Progress
from lengthxfer.training.stages import Params
from lengthxfer.training.step import Trainer

_PREFETCHED_BATCHES = 4
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class LoopSettings:
    """The `train` keys on checkpoints and logs, which `keys.py` describes."""

    checkpoint_seconds: float
    keep_checkpoints: int
    log_every: int
    init_from: str

    @classmethod
    def of(cls, train: Mapping[str, Any]) -> Self:
        return cls(*(train[field.name] for field in dataclasses.fields(cls)))


@dataclasses.dataclass(frozen=True)
class Run:
    """One model's training.

    Attributes:
        batch: The batch of a stage and a step within it. It must depend on nothing else.
        validate: Held-out metrics of some parameters, under the named head.
        max_steps: For each stage.
        patience: Validations without a better `ACCURACY` after which a stage ends, and the next
            starts from its best parameters. None trains to the end and keeps the last.
        loss_breaks_ties: Whether a lower `LOSS` at an equal `ACCURACY` counts as better.
        files: Text files by name, to be kept in the folder. A checkpoint continues only with them.
        warm_start: Fits the first weights before any step, unless a checkpoint replaces them.
            The result is validated, and stays the best until training beats it.
    """

    title: str
    folder: epath.Path
    settings: LoopSettings
    params: Params
    key: jax.Array
    batch: Callable[[int, int], Batch]
    validate: Callable[[Params, str], dict[str, float]]
    validate_every: int
    max_steps: Sequence[int]
    patience: int | None
    loss_breaks_ties: bool = False
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    warm_start: Callable[[Params], Params] | None = None


def train(trainer: Trainer, run: Run) -> tuple[Params, History]:
    """Trains, or continues from the run's checkpoint, and returns the last stage's best weights."""
    checkpoints = Checkpoints(run.folder / "checkpoints", run.settings.keep_checkpoints)
    terminated = threading.Event()
    with on_sigterm(terminated.set), contextlib.closing(checkpoints):
        loop = _Loop(trainer, run, checkpoints, terminated)
        progress = loop.progress
        resumed_from_step, earlier_seconds = progress.step, progress.seconds
        with contextlib.closing(loop.log):
            try:
                while progress.stage < len(trainer.stages):
                    loop.train_stage()
            except Diverged as symptom:
                kept = f"the checkpoint of step {loop.saved_step} is kept"
                raise UserError(
                    f"{run.title}: {symptom}, so training stopped "
                    f"({kept if loop.saved_step > 0 else 'no checkpoint was due yet'}); "
                    "try a lower train.learning_rate"
                ) from None
    if hosts.any_process(terminated.is_set())[0]:  # It came during the very last steps.
        raise Terminated("Got SIGTERM, and stopped after saving.")
    history = History(
        progress.finished_stages,
        resumed_from_step,
        earlier_seconds,
        trainer.fast_path,
        progress.work,
    )
    return trainer.devices.to_host(loop.best), history


class _Loop:
    def __init__(
        self, trainer: Trainer, run: Run, checkpoints: Checkpoints, terminated: threading.Event
    ) -> None:
        self.trainer, self.run = trainer, run
        self._checkpoints, self._terminated = checkpoints, terminated
        checksums = {name: hashlib.sha256(x.encode()).hexdigest() for name, x in run.files.items()}
        self.progress = Progress(checksums=checksums)
        self.best: Params = trainer.devices.place(run.params)
        if saved := checkpoints.latest():
            self._resume(saved)
        else:
            if name := run.settings.init_from:
                self.best = trainer.devices.place(self._weights_of(Checkpoint(name)))
            elif run.warm_start:
                self.best = trainer.devices.place(run.warm_start(run.params))
            self.state = trainer.start_stage(0, self.best, run.key)
            if run.warm_start:
                try:
                    self._validate(trainer.stages[0].validated_head)
                except Diverged as symptom:
                    raise UserError(f"{run.title}: {symptom}, before any training") from None
        hosts.on_leader(lambda: _write_missing(run.files, run.folder))

        progress = self.progress
        max_steps = progress.step - progress.stage_step + sum(run.max_steps[progress.stage :])
        self.log = TrainingLog(run.folder, run.title, progress, max_steps, trainer.devices)
        self.saved_step, self._saved_at = progress.step, time.monotonic()
        if run.warm_start and not saved:  # It is worth a checkpoint, even if no step follows.
            self.saved_step = -1
        self._started_at = self._saved_at - progress.seconds
        self._poll = hosts.Poll()

    def train_stage(self) -> None:
        progress, run, index = self.progress, self.run, self.progress.stage
        stage, step = self.trainer.stages[index], self.trainer.step_fns[index]
        with contextlib.closing(self._prefetched(index)) as batches:
            self.log.start_stage(stage.name)
            while not self._stage_is_over():
                self._save_if_due()
                with profiling.step(progress.step + 1):
                    with self.log.waiting_for_input():
                        batch = next(batches)
                    self.state, metrics = step(self.state, batch)
                progress.step += 1
                progress.stage_step += 1
                self.log.add(progress.step, metrics)
                at_limit = progress.stage_step >= run.max_steps[index]
                if progress.stage_step % run.validate_every == 0 or at_limit:
                    self.log.write_all(lambda: self._validate(stage.validated_head))
                elif progress.stage_step % run.settings.log_every == 0:
                    self.log.write_all_but_the_last()
        self.log.end_stage(run.max_steps[index])
        progress.end_stage(stage.name)
        if progress.stage < len(self.trainer.stages):
            self.state = self.trainer.start_stage(progress.stage, self.best, run.key)
        else:
            self._save()

    def _prefetched(self, stage: int) -> Generator[Batch, None, None]:
        """Yields a stage's remaining batches, which a thread builds and sends to the devices."""
        steps = grain.MapDataset.range(self.progress.stage_step, self.run.max_steps[stage])
        batches = steps.map(lambda x: self.trainer.devices.distribute(self.run.batch(stage, x)))
        options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=_PREFETCHED_BATCHES)
        with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
            yield from iterator

    def _stage_is_over(self) -> bool:
        progress, run = self.progress, self.run
        if progress.stage_step >= run.max_steps[progress.stage]:
            return True
        since_best = (progress.stage_step - progress.best_step) // run.validate_every
        return run.patience is not None and since_best >= run.patience

    def _validate(self, head: str) -> dict[str, float]:
        progress, run = self.progress, self.run
        params = self.state.params | averaged_weights(self.state.optimizer)
        metrics = run.validate(params, head)
        if not _is_finite((params, metrics)):
            raise Diverged(f"the weights or held-out scores are not finite at step {progress.step}")

        def rank(scores: Mapping[str, float]) -> tuple[float, float]:
            return scores.get(ACCURACY, 0), -scores.get(LOSS, 0) if run.loss_breaks_ties else 0

        best = progress.best_metrics
        if run.patience is None or not best or rank(metrics) > rank(best):
            progress.best_metrics, progress.best_step = metrics, progress.stage_step
            self.best = self.trainer.devices.place(params)
        return metrics

    def _save_if_due(self) -> None:
        """Saves, and stops after SIGTERM. All processes must do so at the same step."""
        seconds = self.run.settings.checkpoint_seconds
        every = self.run.settings.log_every if seconds and jax.process_count() > 1 else 1
        if self.progress.stage_step % every:
            return

        def must_save_and_stop() -> tuple[bool, bool]:
            return time.monotonic() - self._saved_at >= seconds, self._terminated.is_set()

        is_due, is_terminated = self._poll.result(must_save_and_stop)
        if is_due or is_terminated:
            self._save()
        if is_terminated:
            raise Terminated(f"Got SIGTERM, and stopped after step {self.progress.step}.")
        self._poll.start(must_save_and_stop)

    def _save(self) -> None:
        if self.progress.step == self.saved_step:
            return
        self.log.write_all()
        arrays = {"best": self.best, "state": self.trainer.to_checkpoint(self.state)}
        # An update can spoil the weights one step before any loss shows it.
        if not _is_finite(arrays):
            raise Diverged(f"the weights are not finite at step {self.progress.step}")
        self.log.flush()
        self.progress.seconds = time.monotonic() - self._started_at
        self._checkpoints.save(self.progress, arrays)
        self.saved_step, self._saved_at = self.progress.step, time.monotonic()

    def _resume(self, saved: Checkpoint) -> None:
        """Takes up a checkpoint. A last stage that has ended goes on if its limit has risen."""
        self._check_files(saved)
        trainer, key = self.trainer, self.run.key
        self.progress = progress = saved.progress
        is_finished = progress.stage == len(trainer.stages)
        index = min(progress.stage, len(trainer.stages) - 1)
        has_state = saved.has_final_state or not is_finished
        like = {"best": self.best}
        if has_state:
            like["state"] = trainer.to_checkpoint(trainer.start_stage(index, self.best, key))
        arrays = saved.arrays(like)
        self.best = arrays["best"]
        if is_finished:
            progress.reopen_stage()
            if self._stage_is_over():
                progress.end_stage(trainer.stages[index].name)
                return
        if has_state:
            self.state = trainer.from_checkpoint(index, arrays["state"])
        else:
            _log.warning("warning: %s has no optimiser state; that starts afresh", saved.folder)
            self.state = trainer.start_stage(index, self.best, key, progress.stage_step)

    def _weights_of(self, other: Checkpoint) -> Params:
        self._check_files(other)
        weights = other.weights()
        if jax.tree.map(jnp.shape, weights) != jax.tree.map(jnp.shape, self.best):
            raise UserError(f"train.init_from: {other.folder} has another model or vocabulary")
        return weights

    def _check_files(self, checkpoint: Checkpoint) -> None:
        for name, checksum in checkpoint.progress.checksums.items():
            if checksum != self.progress.checksums.get(name):
                raise UserError(
                    f"the checkpoint {checkpoint.folder} was trained with another {name}"
                )


def _write_missing(files: Mapping[str, str], folder: epath.Path) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            with atomic_file(folder / name) as file:
                file.write(content.encode())


@jax.jit
def _is_finite(arrays: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)]).all()
