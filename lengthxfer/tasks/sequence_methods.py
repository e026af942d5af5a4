"""The table behind `model.name` in the classify task: how each model reads and trains."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Protocol

import flax.linen as nn
import jax
import optax
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.sequences import batch_sequences
from lengthxfer.config import warn_of_unused
from lengthxfer.methods.vocabulary import initial_table
from lengthxfer.models import BertClassifier, ConvPool, ConvPoolCNN, Embedding, LSTMClassifier
from lengthxfer.pretrained.vectors import open_vectors
from lengthxfer.storage import fingerprint
from lengthxfer.tasks.bert_setup import BertSetup
from lengthxfer.text.cleaning import frequent_words
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.training import optimizers
from lengthxfer.training.step import Params

_PAPERS_CONV_POOL_LAYERS = 2
_WORD_KEYS = (
    *("model.vectors", "model.embedding_size", "model.train_embeddings", "model.lstm_size"),
    *("model.keep_stop_words", "model.word_dropout", "train.l2", "train.learning_rate_decay"),
)
_BERT_KEYS = (
    *("model.tokenizer", "model.vocabulary_size", "model.layers", "model.hidden_size"),
    *("model.heads", "model.feed_forward_size", "model.dropout", "model.chunk_length"),
    "model.mean_pooling",
    *("train.warmup_share", "train.weight_decay", "train.dtype", "train.remat"),
)


@dataclasses.dataclass(frozen=True)
class SequenceMethod:
    """A model that is ready to train.

    Attributes:
        optimizer: For a run of so many steps.
        checksums: Of files that the method made in the workdir.
    """

    model: nn.Module
    params: Params
    tokens: SequenceTokens
    optimizer: Callable[[int], optax.GradientTransformation]
    trains: tuple[str, ...] | None = None
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)


class Recipe(Protocol):
    """Three steps, so that errors come early: before any data is read, or a workdir made."""

    checksums: dict[str, str]  # Of the outside files that it reads.

    def prepare(self, training_texts: Sequence[str], num_classes: int) -> None: ...

    def build(self, folder: epath.Path, key: jax.Array) -> SequenceMethod: ...


class _Words:
    """A model on cleaned words, made from the config, its embedding and the number of classes."""

    def __init__(
        self, make: Callable[[ConfigDict, Embedding, int], nn.Module], config: ConfigDict
    ) -> None:
        warn_of_unused(config, _BERT_KEYS)
        self._make, self._config = make, config
        self._vectors = open_vectors(config.model.vectors, config.model.embedding_size)
        self.checksums = self._vectors.checksums()

    def prepare(self, training_texts: Sequence[str], num_classes: int) -> None:
        self._classes, keep = num_classes, self._config.model.keep_stop_words
        self._words = frequent_words(training_texts, keep_stop_words=keep)
        ids = {word: index for index, word in enumerate(self._words, start=1)}
        found, size = self._vectors.lookup_words(ids)
        self._table = initial_table(ids, 1 + len(ids), found, size, self._config.seed)

    def build(self, folder: epath.Path, key: jax.Array) -> SequenceMethod:
        model = self._make(self._config, Embedding(*self._table.shape), self._classes)
        train = self._config.train
        params = jax.jit(model.init)(key, batch_sequences([[1]]))["params"]
        frozen = () if self._config.model.train_embeddings else ("embedding",)
        return SequenceMethod(
            model,
            params | {"embedding": {"table": self._table}},
            SequenceTokens(self._words, self._config.data.max_length),
            lambda _: optimizers.adam(train.learning_rate, train.learning_rate_decay, train.l2),
            trains=tuple(name for name in params if name not in frozen),
        )


class _Bert:
    def __init__(self, config: ConfigDict) -> None:
        warn_of_unused(config, _WORD_KEYS)
        self._setup, self._mean_pooling = BertSetup(config), config.model.mean_pooling
        self._setup.warn_of_untrained_weights()
        warn_of_unused(config, () if self._setup.chunk_length else ["model.chunk_length"])
        self.checksums = self._setup.checksums

    def prepare(self, training_texts: Sequence[str], num_classes: int) -> None:
        self._texts, self._classes = training_texts, num_classes

    def build(self, folder: epath.Path, key: jax.Array) -> SequenceMethod:
        setup, texts = self._setup, self._texts
        architecture, tokenizer, checksums = setup.vocabulary(folder, texts, fingerprint(texts))
        model = BertClassifier(architecture, self._classes, setup.chunk_length, self._mean_pooling)
        special = special_tokens(tokenizer)
        frame = (special.cls,), (special.sep,)
        return SequenceMethod(
            model,
            setup.initial_params(model, key),
            SequenceTokens(tokenizer, setup.max_length, *frame, setup.chunk_length),
            setup.optimizer,
            checksums=checksums,
        )


def _conv_pool(config: ConfigDict) -> ConvPool:
    model = config.model
    layers = _PAPERS_CONV_POOL_LAYERS if model.conv_pool_layers is None else model.conv_pool_layers
    return ConvPool(layers, model.conv_pool_width, model.conv_pool_size)


def _cnn(config: ConfigDict, embedding: Embedding, classes: int) -> nn.Module:
    length, dropout = config.data.max_length, config.model.word_dropout
    return ConvPoolCNN(embedding, _conv_pool(config), classes, length, dropout)


def _lstm(config: ConfigDict, embedding: Embedding, classes: int) -> nn.Module:
    model = config.model
    in_front = _conv_pool(config) if model.name == "encoder_lstm" else None
    return LSTMClassifier(embedding, classes, in_front, model.lstm_size, model.word_dropout)


RECIPES: dict[str, Callable[[ConfigDict], Recipe]] = {
    "encoder_lstm": functools.partial(_Words, _lstm),
    "lstm": functools.partial(_Words, _lstm),
    "conv_pool_cnn": functools.partial(_Words, _cnn),
    "bert": _Bert,
}
