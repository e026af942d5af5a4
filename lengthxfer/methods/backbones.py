"""What lies under a document model: a CNN on token vectors or on frozen layers, or a BERT.

A backbone turns texts into ids, supplies the model's embedding and encoders with their first
weights, and joins the trained weights to what a saved model needs besides.
"""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Iterable, Sequence

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import Document
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.inference.networks import DocumentScorer
from lengthxfer.keys import has_vector_layers
from lengthxfer.methods.bert import load_pretrained
from lengthxfer.models import Embedding, TextBert, TextCNN
from lengthxfer.ops.products import true_float32
from lengthxfer.pretrained import Pretrained
from lengthxfer.pretrained.frozen import FeatureCache, FrozenBert
from lengthxfer.pretrained.projection import fit_projection
from lengthxfer.pretrained.vectors import SubwordVectors, WordVectors, open_vectors, word_table
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import Lexicon, SentenceTokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.stages import Params

_COMMON_WORDS = 100_000  # A model knows these first lines of a vector file, beside its own words.
_TEXTS_TO_STANDARDISE_BY = 512
_CHARACTERS_TO_PROJECT_BY = 200_000
_log = logging.getLogger(__name__)


def open_backbone(config: ConfigDict, splits: Splits) -> "Backbone":
    if config.model.pretrained:
        return BertBackbone(config, splits.segmenter)
    return cnn_backbone(config, splits.segmenter, splits.labelled.texts)


def cnn_backbone(config: ConfigDict, segmenter: Segmenter, texts: Sequence[Text]) -> "Backbone":
    in_context = config.model.vector_layers and has_vector_layers(config)
    return (ContextualBackbone if in_context else CnnBackbone)(config, segmenter, texts)


class CnnBackbone:
    """Token vectors that train, under Kim's CNN.

    Training holds only the vectors of the tokens in `texts`, in their order of appearance.
    All others keep their pretrained values, or are zero.
    """

    frozen = None

    def __init__(self, config: ConfigDict, segmenter: Segmenter, texts: Sequence[Text]) -> None:
        self._config, segmented = config, list(map(segmenter, texts))
        vectors = open_vectors(config.model.vectors, config.model.embedding_size)
        self.checksums = vectors.checksums()
        every = itertools.chain.from_iterable(segmented)
        lexicon, self._table = vocabulary(vectors, segmenter, every, config.seed)
        self._tokens = SentenceTokens.of(lexicon, segmenter)

        segments = [ids for document in self._tokens.encode(segmented) for ids in document]
        distinct, first = np.unique(np.concatenate([[PAD], *segments]), return_index=True)
        self._trained_ids = distinct[np.argsort(first)]
        self._row_of_id = np.zeros(len(self._table), np.int32)
        self._row_of_id[self._trained_ids] = np.arange(len(distinct))
        _log.info("Training the vectors of %d tokens", len(distinct) - 1)

    def embedding(self) -> nn.Module:
        return Embedding(len(self._trained_ids), self._table.shape[1])

    def encoder(self) -> nn.Module:
        model, train = self._config.model, self._config.train
        return TextCNN(model.filter_widths, model.filters, train.dtype, train.remat)

    def encode(self, texts: Sequence[Text]) -> tuple[list[Document], None]:
        """Returns training texts as rows of the embedding."""
        documents = self._tokens.encode(texts)
        return [[self._row_of_id[ids] for ids in document] for document in documents], None

    def initial_params(self) -> Params:
        return {"embedding": {"table": self._table[self._trained_ids]}}

    def scorer(self, model: nn.Module, trained: Params, devices: Devices) -> DocumentScorer:
        table = self._table.copy()
        table[self._trained_ids] = trained["embedding"]["table"]
        params = trained | {"embedding": {"table": table}}
        return DocumentScorer(model, params, self._tokens, devices=devices)


def vocabulary(
    vectors: WordVectors | SubwordVectors,
    segmenter: Segmenter,
    segments: Iterable[str],
    seed: int,
    *,
    sort: bool = False,
) -> tuple[Lexicon, np.ndarray]:
    """Returns the lexicon, and its vectors between zero rows for padding and unknown words.

    Unless they are sorted, words keep their order of appearance, which gives phrases away.
    """
    if isinstance(vectors, SubwordVectors):
        return vectors.tokenizer, np.pad(vectors.table(), ((1, 1), (0, 0)))
    words = dict.fromkeys(word for each in segments for word in segmenter.words(each))
    own = dict.fromkeys(sorted(words)) if sort else words
    found, size = vectors.lookup(own, and_first=_COMMON_WORDS)
    others = {word: vector for word, vector in found.items() if word not in own}
    rows = [word_table(list(own), (found, size), seed), *others.values(), np.zeros(size)]
    return [*own, *others], np.vstack(rows, dtype=np.float32)


class FrozenBackbone:
    """The lowest layers of a pretrained BERT. They read each segment once, and never train."""

    def __init__(self, source: Pretrained, frozen: FrozenBert, segmenter: Segmenter) -> None:
        self.checksums, self.frozen, layers = source.checksums, frozen, frozen.config.layers
        self.tokens = SentenceTokens.of(source.tokenizer, segmenter)
        self.cache = self.cache_of(frozen)
        above = [f"layer_{index}" for index in range(layers, source.config.layers)]
        self._weights = {name: x for name, x in source.params["bert"].items() if name not in above}

    @property
    def frozen_params(self) -> Params:
        return self._weights

    def embedding(self) -> None:
        return None

    def encode(self, texts: Sequence[Text]) -> tuple[list[Document], np.ndarray]:
        """Returns texts as rows of the frozen layers' outputs, and those outputs."""
        return self._read(self.frozen_params, texts)

    def states(self, texts: Sequence[Text]) -> tuple[list[Document], np.ndarray]:
        """Like `encode`, but without any projection."""
        return self._read(self._weights, texts)

    def scorer(self, model: nn.Module, trained: Params, devices: Devices) -> DocumentScorer:
        params = trained | {"frozen": self.frozen_params}
        return DocumentScorer(model, params, self.tokens, self.frozen, devices, self.cache)

    def cache_of(self, frozen: FrozenBert) -> FeatureCache:
        layers = frozen.config.layers
        return FeatureCache([self.checksums, layers, frozen.pooled, *frozen.arithmetic()])

    def _read(self, params: Params, texts: Sequence[Text]) -> tuple[list[Document], np.ndarray]:
        documents = self.tokens.encode(texts)
        return self.frozen.read(self.frozen.on_device(params), documents, self.cache)


class ContextualBackbone(FrozenBackbone):
    """Kim's CNN over the frozen layers' state of each token, in place of a table's vector.

    The states are reduced to their principal components on a sample of `texts`.
    """

    def __init__(self, config: ConfigDict, segmenter: Segmenter, texts: Sequence[Text]) -> None:
        name, layers = config.model.vectors, config.model.vector_layers
        source = load_pretrained(name)
        if layers > source.config.layers:
            raise UserError(
                f"model.vector_layers is {layers}, but {name} has only {source.config.layers}"
            )
        special = special_tokens(source.tokenizer)
        architecture = dataclasses.replace(source.config, layers=layers)
        frozen = FrozenBert(architecture, special.cls, special.sep, False, half_precision=True)
        super().__init__(source, frozen, segmenter)
        step = math.ceil(sum(map(len, texts)) / _CHARACTERS_TO_PROJECT_BY)
        self._config, self._sample = config, list(map(segmenter, texts[::step]))

    @functools.cached_property
    def frozen_params(self) -> Params:
        _, states_NxH = self.states(self._sample)
        projection = fit_projection(states_NxH[1:], self._config.model.embedding_size)
        return self._weights | {"projection": projection}

    def encoder(self) -> nn.Module:
        model, train = self._config.model, self._config.train
        shape = model.filter_widths, model.filters
        return TextCNN(*shape, train.dtype, train.remat, frozen_vectors=True)

    def initial_params(self) -> Params:
        return {}


class BertBackbone(FrozenBackbone):
    """A pretrained BERT in the CNN's place. Only its tuned layers are part of the model."""

    def __init__(self, config: ConfigDict, segmenter: Segmenter) -> None:
        model, train = config.model, config.train
        source = load_pretrained(model.pretrained)
        used, tuned = model.pretrained_layers or source.config.layers, model.get("tuned_layers", 0)
        if not tuned <= used <= source.config.layers:
            raise UserError(
                "model.tuned_layers <= model.pretrained_layers <= the "
                f"{source.config.layers} layers of {model.pretrained} must hold"
            )
        if tuned and not source.config.is_original:
            raise UserError(
                f"model.tuned_layers needs BERT's own layout, which {model.pretrained} lacks; "
                "use it frozen, or fine-tune it in the classify task"
            )
        lower, special = used - tuned, special_tokens(source.tokenizer)
        architecture = dataclasses.replace(
            source.config, layers=lower, dtype=train.dtype, remat=train.remat
        )
        frozen = FrozenBert(architecture, special.cls, special.sep, pooled=not tuned)
        super().__init__(source, frozen, segmenter)
        weights = source.params["bert"]
        self._tuned_params = {f"layer_{i}": weights[f"layer_{lower + i}"] for i in range(tuned)}
        self._apply_encoder = jax.jit(self.encoder().apply)

    def encoder(self) -> nn.Module:
        return TextBert(dataclasses.replace(self.frozen.config, layers=len(self._tuned_params)))

    def rounded_mean_states(self, segments: Sequence[np.ndarray]) -> np.ndarray:
        """Returns `FrozenBert.mean_states` in half precision, which is good enough to train on."""
        frozen = dataclasses.replace(self.frozen, half_precision=True)
        return frozen.mean_states(frozen.on_device(self._weights), segments, self.cache_of(frozen))

    def encoder_params(self, documents: Sequence[Document], vectors: np.ndarray | None) -> Params:
        """Returns an encoder's first weights, which standardise its outputs on these documents."""
        size = self.frozen.config.hidden_size
        params = self._tuned_params | {"centre": np.zeros(size), "scale": np.ones(size)}
        sample = documents[:: math.ceil(len(documents) / _TEXTS_TO_STANDARDISE_BY)]
        batcher = DocumentBatcher(self.frozen.layout, shards=1, vectors=vectors)
        with true_float32():
            encodings_NxH = batcher.for_prediction(sample).encoded(
                lambda texts: self._apply_encoder({"params": params}, texts.vectors, texts.whole)[0]
            )
        deviations_H = encodings_NxH.std(axis=0)
        scale_H = np.where(deviations_H > 1e-4, deviations_H, 1)
        return params | {"centre": encodings_NxH.mean(axis=0), "scale": scale_H}


Backbone = CnnBackbone | ContextualBackbone | BertBackbone
