"""How a length-transfer method reads text: word vectors under a CNN, or a pretrained BERT."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Protocol

import flax.linen as nn
import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from lengthxfer import pretrained
from lengthxfer.batching.batches import Batcher
from lengthxfer.batching.documents import Document
from lengthxfer.batching.layouts import Bucketed, Packed
from lengthxfer.config import warn_of_unused
from lengthxfer.errors import UserError
from lengthxfer.methods.vocabulary import encode_texts
from lengthxfer.models import Embedding, TextBert, TextCNN
from lengthxfer.pretrained.feature_cache import FeatureCache
from lengthxfer.pretrained.frozen import FrozenBert, on_device
from lengthxfer.pretrained.vectors import open_vectors
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SentenceTokens
from lengthxfer.training import optimizers
from lengthxfer.training.devices import Devices
from lengthxfer.training.step import Params

CNN_KEYS = ("model.vectors", "model.embedding_size", "model.filter_widths", "model.filters")
_BERT_KEYS = ("model.pretrained_layers", "model.tuned_layers", "train.tuning_rate")
_TEXTS_TO_STANDARDISE_BY = 512


class Reader(Protocol):
    """Made before any data is read, so that errors come early. `read` must come next."""

    checksums: dict[str, str]  # Of the outside files that it reads.

    def read(
        self, source: Sequence[str], others: Sequence[str]
    ) -> tuple[list[Document], list[Document]]:
        """Nothing in training may depend on the `others`."""

    def embedding(self) -> nn.Module | None: ...

    def encoder(self) -> nn.Module: ...

    def optimizer(self) -> optax.GradientTransformation: ...

    def batcher(self, devices: Devices) -> Batcher: ...

    def initial_params(
        self, fresh: Params, training: Sequence[Document], shares_C: np.ndarray
    ) -> Params: ...

    def params_for_others(self, trained: Params) -> Params: ...

    def standalone(self, trained: Params) -> tuple[Params, SentenceTokens, FrozenBert | None]:
        """What a saved model needs to read any text."""


def open_reader(config: ConfigDict, *, raw: bool) -> Reader:
    """Texts are `raw`, or else the benchmark's, whose punctuation stands between spaces."""
    warn_of_unused(config, CNN_KEYS[1:] if config.model.pretrained else _BERT_KEYS)
    return (BertReader if config.model.pretrained else CnnReader)(config, raw)


class CnnReader:
    def __init__(self, config: ConfigDict, raw: bool) -> None:
        self._config, self._raw = config, raw
        self._vectors = open_vectors(config.model.vectors, config.model.embedding_size, raw=raw)
        self.checksums = self._vectors.checksums()

    def read(
        self, source: Sequence[str], others: Sequence[str]
    ) -> tuple[list[Document], list[Document]]:
        self._texts = encode_texts(source, others, self._vectors, self._config.seed, raw=self._raw)
        return self._texts.source, self._texts.scored

    def embedding(self) -> nn.Module:
        return Embedding(*self._texts.source_table.shape)

    def encoder(self) -> nn.Module:
        return TextCNN(self._config.model.filter_widths, self._config.model.filters)

    def optimizer(self) -> optax.GradientTransformation:
        return optimizers.adadelta(self._config.train.learning_rate, self._config.train.max_norm)

    def batcher(self, devices: Devices) -> Batcher:
        if self._config.train.fast_path and devices.is_one_cpu and devices.shards == 1:
            return Batcher(Packed(gap=max(self._config.model.filter_widths) - 1), shards=1)
        return Batcher(Bucketed(), devices.shards)

    def initial_params(
        self, fresh: Params, training: Sequence[Document], shares_C: np.ndarray
    ) -> Params:
        return fresh | {"embedding": {"table": self._texts.source_table}}

    def params_for_others(self, trained: Params) -> Params:
        table = np.concatenate([trained["embedding"]["table"], self._texts.unseen_table])
        return trained | {"embedding": {"table": table}}

    def standalone(self, trained: Params) -> tuple[Params, SentenceTokens, None]:
        """Training knew only the source's tokens. The others keep their pretrained vectors."""
        rows = np.asarray(trained["embedding"]["table"])[1:]
        by_token = dict(zip(self._texts.source_tokens, rows, strict=True))
        lexicon, table = self._vectors.with_trained(by_token)
        table = np.pad(table, ((1, 1), (0, 0)))  # For padding, and for unknown words.
        params = trained | {"embedding": {"table": table}}
        return params, SentenceTokens(lexicon, pretokenised=not self._raw), None


class BertReader:
    """The frozen layers run once, in `read`. Only the tuned ones are part of the model."""

    def __init__(self, config: ConfigDict, raw: bool) -> None:
        self._config, model = config, config.model
        source = pretrained.load(model.pretrained)
        used, tuned = model.pretrained_layers or source.config.layers, model.tuned_layers
        if not tuned <= used <= source.config.layers:
            raise UserError(
                "model.tuned_layers <= model.pretrained_layers <= the "
                f"{source.config.layers} layers of {model.pretrained} must hold"
            )
        self.checksums = source.checksums
        self._tokens = SentenceTokens(source.tokenizer, pretokenised=not raw)
        lower, special = used - tuned, special_tokens(source.tokenizer)
        architecture = dataclasses.replace(source.config, layers=lower)
        self._frozen = FrozenBert(architecture, special.cls, special.sep, pooled=not tuned)
        self._cache = FeatureCache([source.checksums, lower, not tuned])

        weights = dict(source.params["bert"])
        above = [weights.pop(f"layer_{index}") for index in range(lower, source.config.layers)]
        self._frozen_params = weights
        self._tuned_params = {f"layer_{index}": above[index] for index in range(tuned)}
        self._encode = jax.jit(self.encoder().apply)

    def read(
        self, source: Sequence[str], others: Sequence[str]
    ) -> tuple[list[Document], list[Document]]:
        tokens = self._tokens.encode([*source, *others])
        documents, self._rows = self._frozen.read(
            on_device(self._frozen_params), tokens, self._cache
        )
        return documents[: len(source)], documents[len(source) :]

    def embedding(self) -> None:
        return None

    def encoder(self) -> nn.Module:
        return TextBert(dataclasses.replace(self._frozen.config, layers=len(self._tuned_params)))

    def optimizer(self) -> optax.GradientTransformation:
        train = self._config.train
        heads = optimizers.adadelta(train.learning_rate, train.max_norm)
        return optimizers.with_tuned_encoders(heads, train.tuning_rate)

    def batcher(self, devices: Devices) -> Batcher:
        return Batcher(self._frozen.layout, devices.shards, vectors=self._rows)

    def initial_params(
        self, fresh: Params, training: Sequence[Document], shares_C: np.ndarray
    ) -> Params:
        """Encodings start with mean 0 and deviation 1 over some of the training texts.

        Heads start at the class shares, which a small learning rate would never reach.
        """
        size = self._frozen.config.hidden_size
        plain = self._tuned_params | {"centre": np.zeros(size), "scale": np.ones(size)}
        sample = training[:: -(-len(training) // _TEXTS_TO_STANDARDISE_BY)]
        batches = Batcher(self._frozen.layout, 1, vectors=self._rows).for_prediction(sample)
        encode = functools.partial(self._encode, {"params": plain})
        by_batch = [
            encode(each.vectors, each.whole)[0]
            for each in jax.tree.map(lambda shards: shards[0], batches.inputs)
        ]
        means_NxH: Any = np.concatenate(by_batch)[batches.rows]
        scale_H = np.where(means_NxH.std(axis=0) > 1e-4, means_NxH.std(axis=0), 1)
        encoder = plain | {"centre": means_NxH.mean(axis=0), "scale": scale_H}
        bias = {"bias": np.log(shares_C * len(shares_C))}
        heads = {name: fresh[name] | bias for name in fresh if name.endswith("_head")}
        encoders = {name: encoder for name in fresh if name.endswith("encoder")}
        if not encoders:
            raise ValueError(f"an encoder's name must end in 'encoder', unlike {', '.join(fresh)}")
        return fresh | heads | encoders

    def params_for_others(self, trained: Params) -> Params:
        return trained

    def standalone(self, trained: Params) -> tuple[Params, SentenceTokens, FrozenBert]:
        return trained | {"frozen": self._frozen_params}, self._tokens, self._frozen
