"""What a method consists of, and how one fold of it is trained."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import flax.linen as nn
import jax
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.batches import FoldBatches
from lengthxfer.data.splits import Splits
from lengthxfer.evaluation import metrics
from lengthxfer.inference.predict import predict
from lengthxfer.training import loop
from lengthxfer.training.devices import Devices
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.progress import ACCURACY, LOSS, History
from lengthxfer.training.stages import Params, Stage
from lengthxfer.training.step import Trainer


@dataclasses.dataclass(frozen=True)
class Method:
    """A Flax model and the way to train it on some splits. Its folds share compiled steps.

    Attributes:
        initial_params: Gives a fold's first weights, from a random key.
        batches: Gives a fold's training and validation batches.
        optimizer: Gives the optimiser for a stage of at most so many steps.
        network: Joins trained parameters to the tokeniser, so that they can read any text.
        checksums: The hashes of the outside files that it reads, such as pretrained weights.
        files: Text files that it has made, and that a resumed training must find again.
        fast_path: Whether its batches allow for `row_updates.py`.
        warm_start: As in `loop.Run`.
    """

    config: ConfigDict
    splits: Splits
    model: nn.Module
    initial_params: Callable[[int, jax.Array], Params]
    batches: Callable[[int], FoldBatches]
    stages: Sequence[Stage]
    optimizer: Callable[[int], Optimizer]
    network: Callable[[Params], Any]
    checksums: Mapping[str, str]
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fast_path: bool = False
    warm_start: Callable[[Params], Params] | None = None

    def train(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> tuple[Any, History]:
        """Trains a fold, or continues from the checkpoint in `folder`, and returns its network."""
        params, history = loop.train(self.trainer, self.plan(fold, folder, steps_spent))
        return self.network(params), history

    def plan(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> loop.Run:
        """Returns what the training loop needs for a fold."""
        config, batches, devices = self.config, self.batches(fold), self.trainer.devices
        labels, weights = self.splits.validation(fold).labels, self.splits.class_weights

        def validate(params: Params, head: str) -> dict[str, float]:
            found = predict(self.model, params, batches.validation, devices, all_heads=True)
            return {
                ACCURACY: round(metrics.accuracy(found.heads[head], labels, weights), 9),
                LOSS: metrics.log_loss(found.heads[head], labels, weights),
            }

        key = jax.random.key(config.seed)
        key = jax.random.fold_in(key, fold) if config.task == "transfer" else key
        init_key, training_key = jax.random.split(key)
        folds = config.train.folds
        return loop.Run(
            title=f"Fold {fold + 1}/{folds}" if folds > 1 else "Training",
            folder=folder,
            settings=loop.LoopSettings.of(config.train),
            params=self.initial_params(fold, init_key),
            key=training_key,
            batch=lambda stage, step: batches.training(stage, step).weighted(weights),
            validate=validate,
            validate_every=batches.steps_per_epoch,
            max_steps=max_steps(
                config, fold, batches.steps_per_epoch, len(self.stages), steps_spent
            ),
            patience=config.train.patience,
            # The papers stop on accuracy alone. Users' texts come with class weights, and may be
            # so few, easy or lopsided that accuracy stands still while the model still learns.
            loss_breaks_ties=weights is not None,
            files=self.files,
            warm_start=self.warm_start,
        )

    @functools.cached_property
    def trainer(self) -> Trainer:
        config, last = self.config, self.config.train.folds - 1  # It has the most steps.
        limits = max_steps(config, last, self.batches(last).steps_per_epoch, len(self.stages))
        optimizers, devices = list(map(self.optimizer, limits)), Devices.all(config)
        return Trainer(self.model, self.stages, optimizers, devices, fast_path=self.fast_path)


class Baseline(Protocol):
    """A system that is not one Flax model, and so trains itself. It can't be saved."""

    @property
    def checksums(self) -> Mapping[str, str]: ...

    def train(self, fold: int, folder: epath.Path) -> tuple[Any, History]: ...


def max_steps(
    config: ConfigDict, fold: int, steps_per_epoch: int, stages: int = 1, steps_spent: int = 0
) -> list[int]:
    """Returns each stage's limit: `train.epochs`, or its even share of `train.steps` if less."""
    limit = config.train.epochs * steps_per_epoch
    steps = steps_of_fold(config, fold)
    if steps is None:
        return [limit] * stages
    return [min(limit, share) for share in _even_shares(steps - steps_spent, stages)]


def steps_of_fold(config: ConfigDict, fold: int) -> int | None:
    """Returns a fold's share of `train.steps`, if that is set."""
    if config.train.steps is None:
        return None
    return _even_shares(config.train.steps, config.train.folds)[fold]


def _even_shares(total: int, count: int) -> list[int]:
    """Divides a whole number, with the larger shares last."""
    return [(total + index) // count for index in range(count)]
