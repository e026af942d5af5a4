"""The one training loop: stages in turn, each stopped early on validation accuracy."""

import contextlib
import dataclasses
import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from etils import epath

from lengthxfer.batching.batches import Batch
from lengthxfer.console import on_sigterm
from lengthxfer.errors import Terminated, UserError
from lengthxfer.storage import atomic_file
from lengthxfer.training import hosts, profiling
from lengthxfer.training.checkpoints import Checkpoints
from lengthxfer.training.logs import TrainingLog
from lengthxfer.training.progress import ACCURACY, LOSS, History, Progress
from lengthxfer.training.stages import Params, Stage
from lengthxfer.training.step import Losses, Trainer, TrainState


@dataclasses.dataclass(frozen=True)
class Run:
    """One model's training.

    Attributes:
        batch: The batch of a stage and a step within it. It must depend on nothing else.
        validate: Held-out metrics of some parameters, under the named head.
        most_steps: For each stage.
        patience: Validations without a better `ACCURACY` after which a stage ends, and the next
            starts from its best parameters. None trains to the end and keeps the last.
        files: Text files by name, to be kept in the folder. A checkpoint continues only with them.
        count_tokens: The tokens in the batch of a step, if the log is to give a rate.
    """

    title: str
    folder: epath.Path
    params: Params
    key: jax.Array
    batch: Callable[[int, int], Batch]
    validate: Callable[[Params, str], dict[str, float]]
    validate_every: int
    most_steps: Sequence[int]
    patience: int | None
    checkpoint_seconds: float
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    count_tokens: Callable[[int], int] | None = None


def train(trainer: Trainer, run: Run) -> tuple[Params, History]:
    """Trains, or continues from the run's checkpoint, and returns the last stage's best weights."""
    with contextlib.closing(Checkpoints(run.folder / "checkpoints")) as checkpoints:
        loop = _Loop(trainer, run, checkpoints)
        resumed_from_step, earlier_seconds = loop.progress.step, loop.progress.seconds
        with contextlib.closing(loop.log), _noting_sigterm() as terminated:
            while loop.progress.stage < len(trainer.stages):
                loop.train_stage(terminated)
    stages = loop.progress.finished_stages
    return loop.best, History(stages, resumed_from_step, earlier_seconds, trainer.fast_path)


class _Loop:
    def __init__(self, trainer: Trainer, run: Run, checkpoints: Checkpoints) -> None:
        self.trainer, self.run, self.checkpoints = trainer, run, checkpoints
        saved = checkpoints.latest_progress()
        checksums = {name: hashlib.sha256(x.encode()).hexdigest() for name, x in run.files.items()}
        self.progress = saved or Progress(checksums=checksums)
        if self.progress.checksums != checksums:
            names = ", ".join(self.progress.checksums)
            raise UserError(f"the checkpoint in {run.folder} was trained with another {names}")
        hosts.on_leader(lambda: _write_missing(run.files, run.folder))
        self.best: Params = trainer.devices.replicate(run.params)
        self.state = self._new_state()
        if saved:
            arrays = checkpoints.latest_arrays(like=self._arrays())
            self.best = trainer.devices.replicate(arrays["best"])
            if "state" in arrays:
                self.state = trainer.from_checkpoint(saved.stage, arrays["state"])
        done = self.progress.step - self.progress.stage_step
        most_steps = done + sum(run.most_steps[self.progress.stage :])
        self.log = TrainingLog(run.folder, run.title, self.progress.step, most_steps)
        self._saved_step, self._saved_at = self.progress.step, time.monotonic()
        self._started_at = self._saved_at - self.progress.seconds
        self._unlogged: Losses | None = None

    def train_stage(self, terminated: threading.Event) -> None:
        progress, run, index = self.progress, self.run, self.progress.stage
        stage, step = self.trainer.stages[index], self.trainer.steps[index]
        batch, self._logged_at = run.batch(index, progress.stage_step), time.monotonic()
        while not self._stage_is_over():
            self._save_if_due(terminated.is_set())
            with profiling.step(progress.step + 1):
                self.state, losses = step(self.state, batch)
                # While the device works: the last step's losses, and the next step's batch.
                self._log_step()
                self._unlogged = losses
                progress.step += 1
                progress.stage_step += 1
                batch = run.batch(index, progress.stage_step)
            at_limit = progress.stage_step == run.most_steps[index]
            if progress.stage_step % run.validate_every == 0 or at_limit:
                self._log_step(validate=True)
        self._end_stage(stage)

    def _log_step(self, *, validate: bool = False) -> None:
        """Waits for the losses of `progress.step`, unless they are logged already."""
        if self._unlogged is None:
            return
        progress, stage = self.progress, self.trainer.stages[self.progress.stage]
        metrics = {name: float(loss) for name, loss in jax.device_get(self._unlogged).items()}
        if not math.isfinite(metrics["loss"]):
            raise self._diverged(f"the loss is {metrics['loss']}")
        if self.run.count_tokens:
            tokens = self.run.count_tokens(progress.stage_step - 1)
            metrics["tokens_per_second"] = tokens / (time.monotonic() - self._logged_at)
        if validate:
            metrics |= self._validate(stage)
        self.log.write(progress.step, stage.name, metrics)
        self._unlogged, self._logged_at = None, time.monotonic()

    def _stage_is_over(self) -> bool:
        progress, run = self.progress, self.run
        if progress.stage_step == run.most_steps[progress.stage]:
            return True
        since_best = (progress.stage_step - progress.best_step) // run.validate_every
        return run.patience is not None and since_best >= run.patience

    def _validate(self, stage: Stage) -> dict[str, float]:
        assert self.state is not None
        progress, metrics = (
            self.progress,
            self.run.validate(self.state.params, stage.validated_head),
        )
        if not _is_finite((self.state.params, metrics)):
            raise self._diverged("the weights or held-out scores are not finite")
        best = progress.best_metrics
        if self.run.patience is None or not best or _rank(metrics) > _rank(best):
            progress.best_metrics, progress.best_step = metrics, progress.stage_step
            self.best = self.trainer.devices.replicate(self.state.params)
        return metrics

    def _end_stage(self, stage: Stage) -> None:
        progress = self.progress
        record = {"name": stage.name, "steps": progress.stage_step, "best_step": progress.best_step}
        self.log.end_stage(record, progress.best_metrics, self.run.most_steps[progress.stage])
        progress.finished_stages.append(record | progress.best_metrics)
        progress.stage_step, progress.best_step, progress.best_metrics = 0, 0, {}
        self.state = self._new_state()
        if self.state is None:
            self._save()

    def _new_state(self) -> TrainState | None:
        """Returns the start of the current stage, from the best so far; None after the last."""
        if self.progress.stage == len(self.trainer.stages):
            return None
        return self.trainer.start_stage(self.progress.stage, self.best, self.run.key)

    def _arrays(self) -> dict[str, Any]:
        if self.state is None:
            return {"best": self.best}
        return {"best": self.best, "state": self.trainer.to_checkpoint(self.state)}

    def _save_if_due(self, terminated: bool) -> None:
        is_due = time.monotonic() - self._saved_at >= self.run.checkpoint_seconds
        is_due, terminated = hosts.anywhere(is_due, terminated)  # All must save the same step.
        if is_due or terminated:
            self._save()
        if terminated:
            raise Terminated(f"Got SIGTERM, and stopped after step {self.progress.step}.")

    def _save(self) -> None:
        if self.progress.step == self._saved_step:
            return
        self._log_step()
        # An update can spoil the weights one step before any loss shows it.
        if not _is_finite(self._arrays()):
            raise self._diverged("the weights are not finite")
        self.log.flush()
        self.progress.seconds = time.monotonic() - self._started_at
        self.checkpoints.save(self.progress, self._arrays())
        self._saved_step, self._saved_at = self.progress.step, time.monotonic()

    def _diverged(self, symptom: str) -> UserError:
        kept = f"the checkpoint of step {self._saved_step} is kept" if self._saved_step else None
        return UserError(
            f"{self.run.title}: {symptom} at step {self.progress.step}, so training stopped "
            f"({kept or 'no checkpoint was due yet'}); try a lower train.learning_rate"
        )


def _write_missing(files: Mapping[str, str], folder: epath.Path) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            with atomic_file(folder / name) as file:
                file.write(content.encode())


def _rank(metrics: Mapping[str, float]) -> tuple[float, float]:
    return metrics.get(ACCURACY, 0), -metrics.get(LOSS, 0)


@jax.jit
def _is_finite(arrays: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)]).all()


@contextlib.contextmanager
def _noting_sigterm() -> Iterator[threading.Event]:
    received = threading.Event()
    with on_sigterm(received.set):
        yield received
    if hosts.anywhere(received.is_set())[0]:  # It came during the very last step.
        raise Terminated("Got SIGTERM, and stopped after saving.")
