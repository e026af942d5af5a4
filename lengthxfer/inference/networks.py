"""A Flax module with its weights and its tokeniser: texts of any length in, predictions out."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import flax.linen as nn
import numpy as np

from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import Document
from lengthxfer.batching.layouts import Bucketed, Layout, Packed
from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.evaluation.predictions import Predictions
from lengthxfer.inference.predict import predict
from lengthxfer.models import TextCNN
from lengthxfer.pretrained.frozen import FeatureCache, FrozenBert
from lengthxfer.text.segments import Text
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.stages import Params


@dataclasses.dataclass(frozen=True)
class DocumentNetwork:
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
        """Returns it on one device and without the cache, like a loaded model."""
        return dataclasses.replace(self, devices=Devices.first(), cache=None)

    @functools.cached_property
    def _upper_params(self) -> Any:
        upper = {name: x for name, x in self.params.items() if name not in ("embedding", "frozen")}
        return self.devices.place(upper)

    @functools.cached_property
    def _frozen_params(self) -> Params:
        return FrozenBert.on_device(self.params["frozen"])


def document_layout(module: nn.Module, frozen: FrozenBert | None, devices: Devices) -> Layout:
    """Returns the layout of batches that suits a document model on these devices."""
    if frozen:
        return frozen.layout
    cnns = [field for field in vars(module).values() if isinstance(field, TextCNN)]
    if cnns and devices.use_fast_path:
        return Packed(gap=max(max(cnn.widths) for cnn in cnns) - 1)
    return Bucketed()


@dataclasses.dataclass(frozen=True)
class SequenceNetwork:
    """A model that reads a text as one row of tokens or, if it is too long, as several."""

    module: nn.Module
    params: Params
    tokens: SequenceTokens
    devices: Devices = dataclasses.field(default_factory=Devices.first)

    def predict(
        self, texts: Sequence[str], *, all_heads: bool = False, truncate: str | None = None
    ) -> Predictions:
        """Reads every token, unless `truncate` names a value of `model.long_texts`."""
        tokens = self.tokens
        rows = [
            [tokens.truncated(ids, truncate)] if truncate else tokens.windows(ids)
            for ids in tokens.encode(texts)
        ]
        batches = SequenceBatcher(tokens.max_length, self.devices.shards).for_prediction(rows)
        return predict(self.module, self._params, batches, self.devices, all_heads=all_heads)

    def for_serving(self) -> Self:
        """Returns it on one device, like a loaded model."""
        return dataclasses.replace(self, devices=Devices.first())

    @functools.cached_property
    def _params(self) -> Any:
        return self.devices.place(self.params)
