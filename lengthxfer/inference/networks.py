"""The scorers of the Flax models, and running one over batches of texts.

Validation, scoring and serving all predict through `predict`.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np

from lengthxfer.batching.batches import PADDING_ROW, PredictionBatches
from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import Bucketed, Document, Layout, Packed
from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.evaluation.predictions import PREDICTION, Predictions, softmax
from lengthxfer.models import TextCNN
from lengthxfer.pretrained.frozen import FeatureCache, FrozenBert
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens
from lengthxfer.training.devices import AXIS, Devices
from lengthxfer.training.stages import Params


@dataclasses.dataclass(frozen=True)
class DocumentScorer:
    """A model that reads a text as segments, over word vectors or over frozen BERT layers.

    Attributes:
        frozen: The layers below the module, if any. Their weights are `params["frozen"]`.
        cache: For the frozen layers' outputs. Only the texts of a training are worth keeping.
        features: Gives the further features [texts, F] that SCL's CNN reads.
    """

    module: nn.Module
    params: Params
    tokens: SentenceTokens
    frozen: FrozenBert | None = None
    devices: Devices = dataclasses.field(default_factory=Devices.first)
    cache: FeatureCache | None = None
    features: Callable[[Sequence[Text]], np.ndarray] | None = None

    def segmenter(self, text: Text) -> Segmenter:
        return self.tokens.segmenter(text)

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        documents: Sequence[Document] = self.tokens.encode(texts)
        if self.frozen:
            documents, vectors = self.frozen.read(self._frozen_params, documents, self.cache)
        else:
            vectors = self.params["embedding"]["table"]
        layout = document_layout(self.module, self.frozen, self.devices)
        batches = DocumentBatcher(layout, self.devices.shards, vectors=vectors).for_prediction(
            documents, self.features(texts) if self.features else None, standard_shapes=True
        )
        # Only each batch's vectors go to the device: the table may have a quarter of a million.
        module = self.module.clone(embedding=None)
        return predict(module, self._upper_params, batches, self.devices, all_heads=all_heads)

    def for_serving(self) -> Self:
        return dataclasses.replace(self, devices=Devices.first(), cache=None)

    @functools.cached_property
    def _upper_params(self) -> Any:
        upper = {name: x for name, x in self.params.items() if name not in ("embedding", "frozen")}
        return self.devices.place(upper)

    @functools.cached_property
    def _frozen_params(self) -> Params:
        assert self.frozen
        return self.frozen.on_device(self.params["frozen"])


def document_layout(module: nn.Module, frozen: FrozenBert | None, devices: Devices) -> Layout:
    """Returns the layout of batches that suits a document model on these devices."""
    cnns = [field for field in vars(module).values() if isinstance(field, TextCNN)]
    if cnns and devices.use_fast_path:
        return Packed(gap=max(max(cnn.widths) for cnn in cnns) - 1)
    return frozen.layout if frozen and not cnns else Bucketed()


@dataclasses.dataclass(frozen=True)
class SequenceScorer:
    """A model that reads a text as one row of tokens or, if it is too long, as several.

    Attributes:
        truncate: A value of `model.long_texts`, to read only one row of each text.
    """

    module: nn.Module
    params: Params
    tokens: SequenceTokens
    devices: Devices = dataclasses.field(default_factory=Devices.first)
    truncate: str | None = None

    def segmenter(self, text: Text) -> Segmenter:
        return self.tokens.segmenter(text)

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        tokens, truncate = self.tokens, self.truncate
        rows = [
            [tokens.truncated(ids, truncate)] if truncate else tokens.windows(ids)
            for ids in tokens.encode([x if isinstance(x, str) else " ".join(x) for x in texts])
        ]
        batches = SequenceBatcher(tokens.max_length, self.devices.shards).for_prediction(rows)
        return predict(self.module, self._params, batches, self.devices, all_heads=all_heads)

    def for_serving(self) -> Self:
        return dataclasses.replace(self, devices=Devices.first())

    @functools.cached_property
    def _params(self) -> Any:
        return self.devices.place(self.params)


def predict(
    module: nn.Module,
    params: Params,
    texts: PredictionBatches,
    devices: Devices,
    *,
    all_heads: bool = False,
) -> Predictions:
    """Predicts each text. One that was cut into parts gets the weighted mean of their logits."""
    forward = _compiled(module, devices, all_heads)
    part_logits, parts, weights, segments = [], [], [], []
    for batch in texts.batches:
        logits, attention = jax.device_get(forward(params, devices.distribute(batch.inputs)))
        is_real = batch.part_of_row != PADDING_ROW
        part_logits.append({head: each[is_real] for head, each in logits.items()})
        parts.append(batch.part_of_row[is_real])
        if attention is not None and batch.segment_of_row is not None:
            is_real = batch.segment_of_row != PADDING_ROW
            weights.append(attention[is_real])
            segments.append(batch.segment_of_row[is_real])

    text_of_part, sizes = texts.text_of_part, texts.weight_of_part
    text_sizes = np.bincount(text_of_part, sizes).astype(int)
    share_of_part = np.maximum(sizes, 1) / np.maximum(text_sizes, 1)[text_of_part]
    first_parts = np.flatnonzero(np.diff(text_of_part, prepend=-1))
    heads = {}
    for head in part_logits[0]:
        logits_PxC = _in_order([each[head] for each in part_logits], parts)
        heads[head] = softmax(np.add.reduceat(share_of_part[:, None] * logits_PxC, first_parts))
    if not weights:
        return Predictions(heads)
    attention_S = _in_order(weights, segments) * np.repeat(share_of_part, sizes)
    return Predictions(heads, np.split(attention_S, np.cumsum(text_sizes)[:-1]))


@functools.lru_cache(maxsize=8)  # The folds of a run, and its saved model, have equal modules.
def _compiled(module: nn.Module, devices: Devices, all_heads: bool) -> Callable[..., Any]:
    def forward(params: Params, shards: Any) -> Any:
        def one_shard(inputs: Any) -> Any:
            outputs: Any = module.apply({"params": params}, inputs)
            logits = (outputs.document_logits if all_heads else {}) | {PREDICTION: outputs.logits}
            attention_matters = not getattr(module, "answer_by_segments", False)
            return logits, outputs.attention if attention_matters else None

        return jax.lax.all_gather(jax.lax.map(one_shard, shards), AXIS, tiled=True)

    compiled: Callable[..., Any] = devices.compile(devices.on_each(forward), donate=False)
    return compiled


def _in_order(values: list[np.ndarray], indices: list[np.ndarray]) -> np.ndarray:
    return np.asarray(np.concatenate(values)[np.argsort(np.concatenate(indices))])
