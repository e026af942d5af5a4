"""The table behind `model.name` in the classify task: how each model reads and trains."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import flax.linen as nn
import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from lengthxfer.config import warn_of_unused
from lengthxfer.data.cleaning import WordVocabulary
from lengthxfer.data.holdout import HoldoutData
from lengthxfer.data.sequences import batch_sequences
from lengthxfer.data.vectors import open_vectors
from lengthxfer.data.wordpiece import special_tokens, token_ids
from lengthxfer.models import BertClassifier, ConvPool, ConvPoolCNN, Embedding, LSTMClassifier
from lengthxfer.storage import fingerprint
from lengthxfer.tasks.bert_setup import BertSetup
from lengthxfer.tasks.workdir import Workdir
from lengthxfer.training import optimizers
from lengthxfer.training.step import Params

_PAPERS_CONV_POOL_LAYERS = 2
_WORD_KEYS = (
    *("model.vectors", "model.embedding_size", "model.train_embeddings", "model.lstm_size"),
    *("train.l2", "train.learning_rate_decay"),
)
_BERT_KEYS = (
    *("model.tokenizer", "model.vocabulary_size", "model.layers", "model.hidden_size"),
    *("model.heads", "model.feed_forward_size", "model.dropout"),
    *("train.warmup_share", "train.weight_decay", "train.dtype", "train.remat"),
)


@dataclasses.dataclass(frozen=True)
class SequenceMethod:
    """A model that is ready to train.

    Attributes:
        encode: From texts to their token ids, uncut.
        frame: The ids to put before and after a text, once it is cut.
        optimizer: For a run of so many steps.
        checksums: Of files that the method made in the workdir.
    """

    model: nn.Module
    params: Params
    encode: Callable[[Sequence[str]], list[np.ndarray]]
    optimizer: Callable[[int], optax.GradientTransformation]
    trains: tuple[str, ...] | None = None
    frame: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)


class Recipe(Protocol):
    """Three steps, so that errors come early: before any data is read, or a workdir made."""

    checksums: dict[str, str]  # Of the outside files that it reads.

    def prepare(self, data: HoldoutData) -> None: ...

    def build(self, workdir: Workdir, key: jax.Array) -> SequenceMethod: ...


class _Words:
    """The paper's small models, on cleaned words."""

    def __init__(self, config: ConfigDict) -> None:
        warn_of_unused(config, _BERT_KEYS)
        self._config = config
        self._vectors = open_vectors(config.model.vectors, config.model.embedding_size)
        self.checksums = self._vectors.checksums()

    def prepare(self, data: HoldoutData) -> None:
        self._classes, self._vocabulary = len(data.classes), WordVocabulary.of(data.training.texts)
        self._table = self._vocabulary.table(self._vectors, self._config.seed)

    def build(self, workdir: Workdir, key: jax.Array) -> SequenceMethod:
        model, train = self._model(), self._config.train
        params = jax.jit(model.init)(key, batch_sequences([[1]]))["params"]
        frozen = () if self._config.model.train_embeddings else ("embedding",)
        return SequenceMethod(
            model,
            params | {"embedding": {"table": self._table}},
            self._vocabulary.encode,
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
            return ConvPoolCNN(embedding, conv_pool, self._classes, self._config.data.max_length)
        in_front = conv_pool if model.name == "encoder_lstm" else None
        return LSTMClassifier(embedding, self._classes, in_front, model.lstm_size)


class _Bert:
    def __init__(self, config: ConfigDict) -> None:
        warn_of_unused(config, _WORD_KEYS)
        self._setup = BertSetup(config)
        self._setup.warn_of_untrained_weights()
        self.checksums = self._setup.checksums

    def prepare(self, data: HoldoutData) -> None:
        self._data = data

    def build(self, workdir: Workdir, key: jax.Array) -> SequenceMethod:
        texts = self._data.training.texts
        architecture, tokenizer, checksums = self._setup.vocabulary(
            workdir, texts, fingerprint(texts)
        )
        model, special = (
            BertClassifier(architecture, len(self._data.classes)),
            special_tokens(tokenizer),
        )
        return SequenceMethod(
            model,
            self._setup.initial_params(model, key),
            lambda texts: list(token_ids(tokenizer, texts)),
            self._setup.optimizer,
            frame=((special.cls,), (special.sep,)),
            checksums=checksums,
        )


RECIPES: dict[str, Callable[[ConfigDict], Recipe]] = {
    "encoder_lstm": _Words,
    "lstm": _Words,
    "conv_pool_cnn": _Words,
    "bert": _Bert,
}
