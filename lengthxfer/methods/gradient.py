"""The method of every Flax model: its stages go through the training loop, one fold at a time."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import flax.linen as nn
import jax
from etils import epath

from lengthxfer.batching.batches import FoldBatches
from lengthxfer.data.splits import Splits
from lengthxfer.evaluation import metrics
from lengthxfer.inference.classifier import Scorer
from lengthxfer.inference.networks import predict
from lengthxfer.methods.method import Trained
from lengthxfer.training import loop
from lengthxfer.training.devices import Devices
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.progress import ACCURACY, LOSS
from lengthxfer.training.stages import Params, Stage
from lengthxfer.training.step import Trainer


@dataclasses.dataclass(frozen=True)
class Training:
    """How long and where a model trains: the `seed`, and the `train` keys that say so."""

    seed: int
    folds: int
    epochs: int
    steps: int | None
    patience: int
    settings: loop.LoopSettings
    devices: Devices

    @classmethod
    def of(cls, seed: int, train: Mapping[str, Any]) -> Self:
        limits = train["folds"], train["epochs"], train["steps"], train["patience"]
        return cls(seed, *limits, loop.LoopSettings.of(train), Devices.all(train))

    def max_steps(self, fold: int, steps_per_epoch: int, stages: int, spent: int = 0) -> list[int]:
        """Returns each stage's limit: `epochs`, or its even share of `steps` if that is less."""
        limit, steps = self.epochs * steps_per_epoch, self.steps_of_fold(fold)
        if steps is None:
            return [limit] * stages
        return [min(limit, share) for share in _even_shares(steps - spent, stages)]

    def steps_of_fold(self, fold: int) -> int | None:
        """Returns a fold's share of `steps`, if that is set."""
        return None if self.steps is None else _even_shares(self.steps, self.folds)[fold]


@dataclasses.dataclass(frozen=True)
class GradientMethod:
    """A Flax model and the way to train it on some splits. Its folds share compiled steps.

    Attributes:
        initial_params: Gives a fold's first weights, from a random key.
        batches: Gives a fold's training and validation batches.
        optimizer: Gives the optimiser for a stage of at most so many steps.
        scorer: Joins trained parameters to the tokeniser, so that they can read any text.
        checksums: The hashes of the outside files that it reads, such as pretrained weights.
        files: Text files that it has made, and that a resumed training must find again.
        fast_path: Whether its batches allow for `row_updates.py`.
        warm_start: As in `loop.Run`.
        has_folds: Whether its task has several, each of which needs a random key of its own.
    """

    training: Training
    splits: Splits
    model: nn.Module
    initial_params: Callable[[int, jax.Array], Params]
    batches: Callable[[int], FoldBatches]
    stages: Sequence[Stage]
    optimizer: Callable[[int], Optimizer]
    scorer: Callable[[Params], Scorer]
    checksums: Mapping[str, str]
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fast_path: bool = False
    warm_start: Callable[[Params], Params] | None = None
    has_folds: bool = True

    def train(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> Trained:
        params, history = loop.train(self.trainer, self.plan(fold, folder, steps_spent))
        return Trained.of(self.scorer(params), history, self.splits, fold)

    def plan(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> loop.Run:
        """Returns what the training loop needs for a fold."""
        training, batches, devices = self.training, self.batches(fold), self.trainer.devices
        labels, weights = self.splits.validation(fold).labels, self.splits.class_weights

        def validate(params: Params, head: str) -> dict[str, float]:
            found = predict(self.model, params, batches.validation, devices, all_heads=True)
            return {
                ACCURACY: round(metrics.accuracy(found.heads[head], labels, weights), 9),
                LOSS: metrics.log_loss(found.heads[head], labels, weights),
            }

        key = jax.random.key(training.seed)
        key = jax.random.fold_in(key, fold) if self.has_folds else key
        init_key, training_key = jax.random.split(key)
        folds, stages = training.folds, len(self.stages)
        return loop.Run(
            title=f"Fold {fold + 1}/{folds}" if folds > 1 else "Training",
            folder=folder,
            settings=training.settings,
            params=self.initial_params(fold, init_key),
            key=training_key,
            batch=lambda stage, step: batches.training(stage, step).weighted(weights),
            validate=validate,
            validate_every=batches.steps_per_epoch,
            max_steps=training.max_steps(fold, batches.steps_per_epoch, stages, steps_spent),
            patience=training.patience,
            # The papers stop on accuracy alone. Users' texts come with class weights, and may be
            # so few, easy or lopsided that accuracy stands still while the model still learns.
            loss_breaks_ties=weights is not None,
            files=self.files,
            warm_start=self.warm_start,
        )

    @functools.cached_property
    def trainer(self) -> Trainer:
        training, last = self.training, self.training.folds - 1  # It has the most steps.
        limits = training.max_steps(last, self.batches(last).steps_per_epoch, len(self.stages))
        optimizers, devices = list(map(self.optimizer, limits)), training.devices
        return Trainer(self.model, self.stages, optimizers, devices, fast_path=self.fast_path)


def _even_shares(total: int, count: int) -> list[int]:
    """Divides a whole number, with the larger shares last."""
    return [(total + index) // count for index in range(count)]
