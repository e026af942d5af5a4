"""The one training loop: stages in turn, each stopped early on validation accuracy."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from lengthxfer.data.batching import Batch
from lengthxfer.errors import UserError
from lengthxfer.objectives.stages import Stage
from lengthxfer.training import row_updates
from lengthxfer.training.checkpoints import Checkpoints, Progress
from lengthxfer.training.devices import Devices
from lengthxfer.training.logs import TrainingLog
from lengthxfer.training.step import Params, TrainState, initial_state, make_step


class Trainer:
    """A method's compiled steps, one per stage, shared by all the runs that use it."""

    def __init__(
        self,
        model: nn.Module,
        stages: Sequence[Stage],
        optimizer: optax.GradientTransformation,
        devices: Devices,
        *,
        fast_path: bool,
    ) -> None:
        self.stages, self.devices, self.fast_path = stages, devices, fast_path
        self._optimizer = optimizer
        self.steps = []
        for stage in stages:
            step = make_step(model, stage, optimizer)
            if fast_path and stage.moves("embedding"):
                step = row_updates.on_batch_rows(step)
            self.steps.append(devices.compile(step, donate=True))

    def start_stage(self, index: int, params: Params, key: jax.Array) -> TrainState:
        """Each stage has a fresh optimiser and its own random stream."""
        key = jax.random.fold_in(key, index)
        state: TrainState = self.devices.replicate(
            initial_state(params, self.stages[index], self._optimizer, key)
        )
        return state


@dataclasses.dataclass(frozen=True)
class Run:
    """One model's training.

    Attributes:
        batch: The batch of a stage and a step within it. It must depend on nothing else.
        validate: The validation accuracy of some parameters under the named head.
        most_steps: For each stage.
        patience: Epochs without a better score after which a stage ends.
    """

    title: str
    folder: Path
    params: Params
    key: jax.Array
    batch: Callable[[int, int], Batch]
    validate: Callable[[Params, str], float]
    steps_per_epoch: int
    most_steps: Sequence[int]
    patience: int
    checkpoint_seconds: float


@dataclasses.dataclass(frozen=True)
class Trained:
    params: Params
    progress: Progress
    resumed_from_step: int


def train(trainer: Trainer, run: Run) -> Trained:
    """Trains, or continues from the run's checkpoint, and returns the last stage's best."""
    with contextlib.closing(Checkpoints(run.folder / "checkpoints")) as checkpoints:
        loop = _Loop(trainer, run, checkpoints)
        resumed_from_step = loop.progress.step
        with contextlib.closing(loop.log):
            while loop.progress.stage < len(trainer.stages):
                loop.train_stage()
    return Trained(loop.best, loop.progress, resumed_from_step)


class _Loop:
    def __init__(self, trainer: Trainer, run: Run, checkpoints: Checkpoints) -> None:
        self.trainer, self.run, self.checkpoints = trainer, run, checkpoints
        saved = checkpoints.latest_progress()
        self.progress = saved or Progress()
        self.best: Params = run.params
        self.state = self._new_state()
        if saved:
            arrays = trainer.devices.replicate(checkpoints.latest_arrays(like=self._arrays()))
            self.best, self.state = arrays["best"], arrays.get("state")
            if self.state and not trainer.fast_path:  # The checkpoint may be the fast path's.
                self.state = row_updates.catch_up(self.state)
        done = self.progress.step - self.progress.stage_step
        most_steps = done + sum(run.most_steps[self.progress.stage :])
        self.log = TrainingLog(run.folder, run.title, self.progress.step, most_steps)
        self._saved_step = self.progress.step
        self._saved_at = time.monotonic()

    def train_stage(self) -> None:
        progress, index = self.progress, self.progress.stage
        stage, step = self.trainer.stages[index], self.trainer.steps[index]
        batch = self.run.batch(index, progress.stage_step)
        while not self._stage_is_over():
            if time.monotonic() - self._saved_at >= self.run.checkpoint_seconds:
                self._save()
            self.state, losses = step(self.state, batch)
            progress.step += 1
            progress.stage_step += 1
            batch = self.run.batch(index, progress.stage_step)  # While the device works.
            metrics = {name: float(loss) for name, loss in losses.items()}
            if not math.isfinite(metrics["loss"]):
                raise self._diverged(f"the loss is {metrics['loss']}")
            at_limit = progress.stage_step == self.run.most_steps[index]
            if progress.stage_step % self.run.steps_per_epoch == 0 or at_limit:
                metrics["validation_accuracy"] = self._validate(stage)
            self.log.write(progress.step, stage.name, metrics)
        self._end_stage(stage)

    def _stage_is_over(self) -> bool:
        progress, run = self.progress, self.run
        if progress.stage_step == run.most_steps[progress.stage]:
            return True
        epochs_since_best = (progress.stage_step - progress.best_step) // run.steps_per_epoch
        return epochs_since_best >= run.patience

    def _validate(self, stage: Stage) -> float:
        assert self.state is not None
        score = self.run.validate(self.state.params, stage.judged_by)
        if self.progress.best_score is None or score > self.progress.best_score:
            self.progress.best_score, self.progress.best_step = score, self.progress.stage_step
            self.best = self.trainer.devices.replicate(self.state.params)
        return score

    def _end_stage(self, stage: Stage) -> None:
        progress = self.progress
        if progress.stage_step:
            self.log.end_stage(
                f"{stage.name}: validation accuracy {progress.best_score:.3f} "
                f"at step {progress.best_step} of {progress.stage_step}",
                steps_saved=self.run.most_steps[progress.stage] - progress.stage_step,
            )
        progress.finished_stages.append(
            {
                "name": stage.name,
                "steps": progress.stage_step,
                "best_step": progress.best_step,
                "validation_accuracy": progress.best_score,
            }
        )
        progress.stage_step, progress.best_step, progress.best_score = 0, 0, None
        self.state = self._new_state()
        if self.state is None:
            self._save()

    def _new_state(self) -> TrainState | None:
        """The start of the current stage, from the best so far; None after the last."""
        if self.progress.stage == len(self.trainer.stages):
            return None
        return self.trainer.start_stage(self.progress.stage, self.best, self.run.key)

    def _arrays(self) -> dict[str, Any]:
        return {"best": self.best} | ({"state": self.state} if self.state else {})

    def _save(self) -> None:
        if self.progress.step == self._saved_step:
            return
        # An update can spoil the weights one step before any loss shows it.
        if not _is_finite(self._arrays()):
            raise self._diverged("the weights are not finite")
        self.log.flush()
        self.progress.seconds += time.monotonic() - self._saved_at
        self.checkpoints.save(self.progress, self._arrays())
        self._saved_step, self._saved_at = self.progress.step, time.monotonic()

    def _diverged(self, symptom: str) -> UserError:
        kept = f"the checkpoint of step {self._saved_step} is kept" if self._saved_step else None
        return UserError(
            f"{self.run.title}: {symptom} at step {self.progress.step}, so training stopped "
            f"({kept or 'no checkpoint was due yet'}); try a lower train.learning_rate"
        )


@jax.jit
def _is_finite(arrays: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)]).all()
