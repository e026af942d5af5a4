"""Training one fold of a transfer task. Nothing here can see a target label."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.documents import Document, batch_documents, token_counts, with_features
from lengthxfer.batching.layouts import Packed
from lengthxfer.batching.sampling import Sampler
from lengthxfer.config import NUM_FOLDS
from lengthxfer.data.splits import stratified_folds
from lengthxfer.tasks.methods import METHODS, has_short_source
from lengthxfer.tasks.readers import Reader
from lengthxfer.tasks.scores import validation_metrics
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import Run, Trained, train
from lengthxfer.training.prediction import Predictor
from lengthxfer.training.step import Params
from lengthxfer.training.trainer import Trainer

_BATCHES_TO_MEASURE = 200


class System(Protocol):
    """What scoring and calibration need. A document is a list of segments, of any type."""

    num_classes: int
    fast_path: bool

    @property
    def class_weights(self) -> np.ndarray | None: ...

    def train(self, fold: int, folder: epath.Path) -> Trained: ...

    def held_out(self, fold: int) -> tuple[Sequence[Any], np.ndarray]: ...

    def predict(self, params: Params, documents: Sequence[Any]) -> dict[str, np.ndarray]: ...


class Folds:
    """A method on the folds of a source set. The folds share shapes and compiled steps."""

    def __init__(
        self,
        config: ConfigDict,
        reader: Reader,
        documents: Sequence[Document],
        labels: np.ndarray,
        num_classes: int,
        devices: Devices,
        *,
        splits: Sequence[tuple[np.ndarray, np.ndarray]] = (),
        class_weights: np.ndarray | None = None,
        method: str = "",
        features: np.ndarray | None = None,
    ) -> None:
        """`splits` are training and validation indices, in place of the protocol's five.

        `method` stands in for `model.name`. `features` [documents, F] are for the CNN.
        """
        self._config, self._documents, self._labels = config, documents, labels
        self.reader, self.num_classes = reader, num_classes
        self._splits = splits or stratified_folds(labels, NUM_FOLDS, config.seed)
        self.class_weights, self._features = class_weights, features
        self._method = METHODS[method or config.model.name](config, reader, num_classes)
        self.model = self._method.model
        self._initialise = jax.jit(self.model.init)

        batcher = reader.batcher(devices)
        optimizer, stages = reader.optimizer(), self._method.stages
        self.fast_path = isinstance(batcher.layout, Packed)
        self.trainer = Trainer(self.model, stages, optimizer, devices, fast_path=self.fast_path)
        self._predict = Predictor(self.model, devices)

        samplers = [self.sampler(fold, stage=0) for fold in range(len(self._splits))]
        samples = [
            sampler.examples(step).documents
            for sampler in samplers
            for step in range(_BATCHES_TO_MEASURE // len(samplers))
        ]
        # A batch with a rare huge text gets a shape of its own, and does not inflate the others.
        tokens = np.array([token_counts(sample).sum() for sample in samples])
        usual = itertools.compress(samples, tokens <= 2 * np.median(tokens))
        self.batcher = batcher.sized_for(usual, 16)

    def sampler(self, fold: int, stage: int) -> Sampler:
        training = self._splits[fold][0]
        return Sampler(
            [self._documents[i] for i in training],
            self._labels[training],
            self._config.train.batch_size,
            seed=(self._config.seed, fold, stage),
            short=has_short_source(self._config),
            pseudo_long=self._method.pseudo_long,
            features=self._features_of(training),
        )

    def initial_params(self, fold: int, key: jax.Array) -> Params:
        example = with_features(batch_documents([[[1]]], self.batcher.vectors), self._features)
        fresh = self._initialise(key, example)["params"]
        training = self._splits[fold][0]
        counts = np.bincount(self._labels[training], minlength=self.num_classes) + 0.5
        counts *= 1 if self.class_weights is None else self.class_weights
        return self.reader.initial_params(
            fresh, [self._documents[i] for i in training], counts / counts.sum()
        )

    def train(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> Trained:
        return train(self.trainer, self.plan(fold, folder, steps_spent))

    def plan(self, fold: int, folder: epath.Path, steps_spent: int = 0) -> Run:
        settings = self._config.train
        samplers = [self.sampler(fold, stage) for stage in range(len(self.trainer.stages))]
        held_out, labels = self.held_out(fold)
        features = self._features_of(self._splits[fold][1])
        validation = self.batcher.for_prediction(held_out, features)

        def batch(stage: int, step: int) -> Batch:
            return self.batcher.batch(samplers[stage].examples(step)).weighted(self.class_weights)

        def validate(params: Params, head: str) -> dict[str, float]:
            probabilities = self._predict(params, validation)[head]
            return validation_metrics(probabilities, labels, self.class_weights)

        steps_per_epoch = samplers[0].steps_per_epoch
        most_steps = [settings.epochs * steps_per_epoch] * len(samplers)
        if steps := steps_of_fold(self._config, fold):
            shares = _share(steps - steps_spent, len(samplers))
            most_steps = list(map(min, most_steps, shares))
        init_key, key = jax.random.split(
            jax.random.fold_in(jax.random.key(self._config.seed), fold)
        )
        return Run(
            title=f"Fold {fold + 1}/{settings.folds}" if settings.folds > 1 else "Training",
            folder=folder,
            params=self.initial_params(fold, init_key),
            key=key,
            batch=batch,
            validate=validate,
            validate_every=steps_per_epoch,
            most_steps=most_steps,
            patience=settings.patience,
            checkpoint_seconds=settings.checkpoint_seconds,
        )

    def held_out(self, fold: int) -> tuple[list[Document], np.ndarray]:
        indices = self._splits[fold][1]
        return [self._documents[i] for i in indices], self._labels[indices]

    def predict(
        self, params: Params, documents: Sequence[Document], features: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Probabilities by head, for any documents that the reader has read."""
        params = self.trainer.devices.replicate(self.reader.params_for_others(params))
        return self._predict(params, self.batcher.for_prediction(documents, features))

    def _features_of(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self._features is None else self._features[indices]


def steps_of_fold(config: ConfigDict, fold: int) -> int | None:
    """Its share of `train.steps`, if that is set."""
    return config.train.steps and _share(config.train.steps, config.train.folds)[fold]


def _share(total: int, parts: int) -> list[int]:
    """Even shares, with the larger ones last."""
    return [(total + part) // parts for part in range(parts)]
