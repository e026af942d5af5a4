"""The table behind `model.name` in the classify task: how each model reads and trains."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import flax.linen as nn
import jax
import optax
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.config import warn_of_unused
from lengthxfer.data.cleaning import frequent_words
from lengthxfer.data.sequences import batch_sequences
from lengthxfer.data.tokens import SequenceTokens
from lengthxfer.data.vectors import open_vectors
from lengthxfer.data.vocabulary import initial_table
from lengthxfer.data.wordpiece import special_tokens
from lengthxfer.models import BertClassifier, ConvPool, ConvPoolCNN, Embedding, LSTMClassifier
from lengthxfer.storage import fingerprint
from lengthxfer.tasks.bert_setup import BertSetup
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
    """The paper's small models, on cleaned words."""

    def __init__(self, config: ConfigDict) -> None:
        warn_of_unused(config, _BERT_KEYS)
        self._config = config
        self._vectors = open_vectors(config.model.vectors, config.model.embedding_size)
        self.checksums = self._vectors.checksums()

    def prepare(self, training_texts: Sequence[str], num_classes: int) -> None:
        self._classes, keep = num_classes, self._config.model.keep_stop_words
        self._words = frequent_words(training_texts, keep_stop_words=keep)
        ids = {word: index for index, word in enumerate(self._words, start=1)}
        found, size = self._vectors.lookup_words(ids)
        self._table = initial_table(ids, 1 + len(ids), found, size, self._config.seed)

    def build(self, folder: epath.Path, key: jax.Array) -> SequenceMethod:
        model, train = self._model(), self._config.train
        params = jax.jit(model.init)(key, batch_sequences([[1]]))["params"]
        frozen = () if self._config.model.train_embeddings else ("embedding",)
        return SequenceMethod(
            model,
            params | {"embedding": {"table": self._table}},
            SequenceTokens(self._words, self._config.data.max_length),
            lambda _: optimizers.adam(train.learning_rate, train.learning_rate_decay, train.l2),
            trains=tuple(name for name in params if name not in frozen),
        )

    def _model(self) -> nn.Module:
        model, embedding = self._config.model, Embedding(*self._table.shape)
        layers = (
            _PAPERS_CONV_POOL_LAYERS if model.conv_pool_layers is None else model.conv_pool_layers
        )
        conv_pool = ConvPool(layers, model.conv_pool_width, model.conv_pool_size)
        if model.name == "conv_pool_cnn":
            length = self._config.data.max_length
            return ConvPoolCNN(embedding, conv_pool, self._classes, length, model.word_dropout)
        in_front = conv_pool if model.name == "encoder_lstm" else None
        return LSTMClassifier(
            embedding, self._classes, in_front, model.lstm_size, model.word_dropout
        )


class _Bert:
    def __init__(self, config: ConfigDict) -> None:
        warn_of_unused(config, _WORD_KEYS)
        self._setup = BertSetup(config)
        self._setup.warn_of_untrained_weights()
        warn_of_unused(config, () if self._setup.chunk_length else ["model.chunk_length"])
        self.checksums = self._setup.checksums

    def prepare(self, training_texts: Sequence[str], num_classes: int) -> None:
        self._texts, self._classes = training_texts, num_classes

    def build(self, folder: epath.Path, key: jax.Array) -> SequenceMethod:
        setup, texts = self._setup, self._texts
        architecture, tokenizer, checksums = setup.vocabulary(folder, texts, fingerprint(texts))
        model = BertClassifier(architecture, self._classes, setup.chunk_length)
        special = special_tokens(tokenizer)
        frame = (special.cls,), (special.sep,)
        return SequenceMethod(
            model,
            setup.initial_params(model, key),
            SequenceTokens(tokenizer, setup.max_length, *frame, setup.chunk_length),
            setup.optimizer,
            checksums=checksums,
        )


RECIPES: dict[str, Callable[[ConfigDict], Recipe]] = {
    "encoder_lstm": _Words,
    "lstm": _Words,
    "conv_pool_cnn": _Words,
    "bert": _Bert,
}
