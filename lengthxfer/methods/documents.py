"""What the methods that read a text as segments share: batches, first weights and optimiser."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Sequence

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import FoldBatches
from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import (
    Packed,
    batch_documents,
    into_parts,
    token_counts,
    with_features,
)
from lengthxfer.batching.sampling import Sampler
from lengthxfer.data.own_splits import class_weights
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError, quoted
from lengthxfer.inference.networks import document_layout
from lengthxfer.keys import has_short_source
from lengthxfer.methods.backbones import Backbone, BertBackbone
from lengthxfer.methods.gradient import GradientMethod, Training
from lengthxfer.models import TextBert
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.row_updates import EMBEDDING
from lengthxfer.training.stages import Params, Stage

_BATCHES_TO_MEASURE = 200


def document_method(
    config: ConfigDict,
    splits: Splits,
    backbone: Backbone,
    model: nn.Module,
    stages: Sequence[Stage],
    heads: Collection[str],
    *,
    pseudo_long: bool = False,
    features: np.ndarray | None = None,
    keep_whole: bool = False,
) -> GradientMethod:
    """Completes a document model and its stages to a method.

    Args:
        heads: The names of the model's output layers, whose norm the optimiser limits.
        pseudo_long: Short texts are concatenated for training, and each keeps its label.
        features: [labelled texts, F], for a model that reads `Documents.features`.
        keep_whole: Train even on very long texts in one piece.
    """
    training = Training.of(config.seed, config.train)
    devices = training.devices
    if config.train.balance_classes and splits.class_weights is None:
        weights = class_weights("balanced", splits.classes, splits.labelled.labels)
        splits = dataclasses.replace(splits, class_weights=weights)
    # A run begun by the first release, which cut no texts, must keep its batches.
    keep_whole = keep_whole or splits.segmenter.version == 1
    layout = document_layout(model, backbone.frozen, devices)
    bert_encoders = [name for name, field in vars(model).items() if isinstance(field, TextBert)]
    initialise = jax.jit(model.init)

    @functools.cache  # On first use: a BERT may take minutes, and a finished run needs none.
    def encoded() -> _EncodedTexts:
        batcher = DocumentBatcher(layout, devices.shards)
        return _EncodedTexts(config, splits, backbone, batcher, pseudo_long, features, keep_whole)

    def initial_params(fold: int, key: jax.Array) -> Params:
        vectors = encoded().batcher.vectors
        example = with_features(batch_documents([[[1]]], vectors), features)
        params: Params = initialise(key, example)["params"]
        named = {*heads, *(name for stage in stages for name in stage.trainable or ())}
        if unknown := sorted(named - {*params, EMBEDDING}):  # Frozen layers need no embedding.
            raise UserError(f"the model has no layer {unknown[0]!r}, but {quoted(list(params))}")
        if not isinstance(backbone, BertBackbone):
            return params | backbone.initial_params()
        sampler = encoded().sampler(fold, stage=0)
        encoder = backbone.encoder_params(sampler.documents, vectors)
        # Heads start at the class prior, which a small learning rate would never reach.
        counts_C = np.bincount(sampler.labels, minlength=len(splits.classes)) + 0.5
        counts_C *= 1 if splits.class_weights is None else splits.class_weights
        bias = {"bias": np.log(counts_C / counts_C.mean())}
        return (
            params
            | dict.fromkeys(bert_encoders, encoder)
            | {name: params[name] | bias for name in heads}
        )

    return GradientMethod(
        training,
        splits,
        model=model,
        initial_params=initial_params,
        batches=lambda fold: encoded().batches(fold, len(stages)),
        stages=stages,
        optimizer=lambda steps: make_optimizer(
            config.train, steps, heads, max_norm=config.train.max_norm, tuned=bert_encoders
        ),
        scorer=lambda params: backbone.scorer(model, params, devices),
        checksums=backbone.checksums,
        fast_path=isinstance(layout, Packed),
    )


class _EncodedTexts:
    """The labelled texts as ids, and one shape that holds the usual batches of all folds."""

    def __init__(
        self,
        config: ConfigDict,
        splits: Splits,
        backbone: Backbone,
        batcher: DocumentBatcher,
        pseudo_long: bool,
        features: np.ndarray | None,
        keep_whole: bool,
    ) -> None:
        self._config, self._splits = config, splits
        self._pseudo_long, self._features = pseudo_long, features
        self._documents, vectors = backbone.encode(splits.segmented(splits.labelled.texts))
        whole = self._documents, np.arange(len(self._documents))
        self._text_of_part: np.ndarray
        self._parts, self._text_of_part = whole if keep_whole else into_parts(self._documents)

        samplers = [self.sampler(fold, stage=0) for fold in range(len(splits.folds))]
        steps = range(_BATCHES_TO_MEASURE // len(samplers))
        samples = [sampler.examples(step).documents for sampler in samplers for step in steps]
        # A batch with a rare huge text gets a shape of its own, and does not inflate the others.
        tokens = np.array([token_counts(sample).sum() for sample in samples])
        usual = itertools.compress(samples, tokens <= 2 * np.median(tokens))
        self.batcher = dataclasses.replace(batcher, vectors=vectors).sized_for(usual, 16)

    def sampler(self, fold: int, stage: int) -> Sampler:
        parts = np.flatnonzero(np.isin(self._text_of_part, self._splits.folds[fold].training))
        texts = self._text_of_part[parts]
        return Sampler(
            [self._parts[index] for index in parts],
            self._splits.labelled.labels[texts],
            self._config.train.batch_size,
            seed=(self._config.seed, fold, stage),
            short=has_short_source(self._config.data.direction),
            pseudo_long=self._pseudo_long,
            features=self._features_of(texts),
        )

    def batches(self, fold: int, stages: int) -> FoldBatches:
        samplers = [self.sampler(fold, stage) for stage in range(stages)]
        texts = self._splits.folds[fold].validation
        validation = self.batcher.for_prediction(
            [self._documents[index] for index in texts], self._features_of(texts)
        )
        is_on_disk = isinstance(self.batcher.vectors, np.memmap)
        return FoldBatches(
            lambda stage, step: self.batcher.for_training(samplers[stage].examples(step)),
            samplers[0].steps_per_epoch,
            validation if is_on_disk else validation.kept_in_memory(),
        )

    def _features_of(self, texts: np.ndarray) -> np.ndarray | None:
        return None if self._features is None else self._features[texts]
