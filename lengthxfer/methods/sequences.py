"""What the methods that read a text as one row of tokens share: truncation and batches."""

import functools
from collections.abc import Callable, Mapping, Sequence

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import FoldBatches
from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.methods.gradient import GradientMethod, Training
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.stages import Params, Stage


def sequence_method(
    config: ConfigDict,
    splits: Splits,
    model: nn.Module,
    tokens: SequenceTokens,
    initial_params: Callable[[jax.Array], Params],
    stage: Stage,
    optimizer: Callable[[int], Optimizer],
    checksums: Mapping[str, str],
    files: Mapping[str, str] | None = None,
    warm_start: Callable[[Params, Sequence[np.ndarray], np.ndarray], Params] | None = None,
) -> GradientMethod:
    """Completes a sequence model to a method. `warm_start` reads the training rows and labels."""
    training = Training.of(config.seed, config.train)
    devices, batch_size = training.devices, config.train.batch_size
    batcher = SequenceBatcher(tokens.max_length, devices.shards)
    steps_per_epoch = -(-len(splits.training().texts) // batch_size)

    def rows(split: LabelledTexts) -> list[np.ndarray]:
        return [tokens.truncated(x, config.model.long_texts) for x in tokens.encode(split.texts)]

    @functools.cache
    def batches(fold: int) -> FoldBatches:
        labelled = splits.training(fold)
        batch = batcher.for_training(rows(labelled), labelled.labels, batch_size, config.seed)
        validation = batcher.for_prediction([[row] for row in rows(splits.validation(fold))])
        return FoldBatches(
            lambda stage, step: batch(step), steps_per_epoch, validation.kept_in_memory()
        )

    def warm(params: Params) -> Params:
        assert warm_start
        return warm_start(params, rows(splits.training()), splits.training().labels)

    return GradientMethod(
        training,
        splits,
        model=model,
        initial_params=lambda fold, key: initial_params(key),
        batches=batches,
        stages=[stage],
        optimizer=optimizer,
        scorer=lambda params: SequenceScorer(model, params, tokens, devices),
        checksums=checksums,
        files=files or {},
        warm_start=warm if warm_start else None,
        has_folds=False,
    )
