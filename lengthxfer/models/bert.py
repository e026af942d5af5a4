"""BERT (Devlin et al., 2019), with optional conv-pool layers after its token lookup.

Shapes: B texts, L tokens, K positions after pooling (L without), H hidden size,
N attention heads of size Q.
"""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from lengthxfer.batching.sequences import Sequences
from lengthxfer.models.conv_pool import ConvPool
from lengthxfer.models.layers import RowDropout
from lengthxfer.ops.attention import attend

INITIALIZER = nn.initializers.truncated_normal(0.02)


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The defaults are the small BERT of Marzban and Crick.

    Attributes:
        dtype: Of the computation. Weights, normalisation and softmax stay in float32.
        remat: Compute each layer again in the backward pass, to save memory.
    """

    vocabulary_size: int
    hidden_size: int = 200
    layers: int = 6
    heads: int = 10
    feed_forward_size: int = 800
    max_positions: int = 512
    token_types: int = 2
    layer_norm_epsilon: float = 1e-12
    conv_pool_layers: int = 0
    conv_pool_width: int = 5
    conv_pool_size: int = 2
    dropout: float = 0.1
    dtype: Any = "float32"
    remat: bool = False

    def conv_pool(self, **kwargs: Any) -> ConvPool:
        sizes = self.conv_pool_layers, self.conv_pool_width, self.conv_pool_size
        return ConvPool(*sizes, dtype=self.dtype, remat=self.remat, **kwargs)

    @property
    def max_length(self) -> int:
        """The most tokens that fit the positions, [CLS] and [SEP] included."""
        return 1 + self.conv_pool(parent=None).longest_input(self.max_positions - 1)

    def layer(self, name: str | None = None) -> "BertLayer":
        kind = nn.remat(BertLayer, static_argnums=(4,)) if self.remat else BertLayer
        return kind(self, name=name)

    def dense(self, size: int, name: str) -> nn.Dense:
        return nn.Dense(size, dtype=self.dtype, kernel_init=INITIALIZER, name=name)

    def layer_norm(self, name: str) -> nn.LayerNorm:
        return nn.LayerNorm(self.layer_norm_epsilon, self.dtype, use_fast_variance=False, name=name)


class Bert(nn.Module):
    """Maps `Sequences` to hidden states [B, K, H] and their mask [B, K]. [CLS] comes first."""

    config: BertConfig

    def setup(self) -> None:
        c = self.config
        self.tokens = nn.Embed(c.vocabulary_size, c.hidden_size, embedding_init=INITIALIZER)
        self.positions = nn.Embed(c.max_positions, c.hidden_size, embedding_init=INITIALIZER)
        self.types = nn.Embed(c.token_types, c.hidden_size, embedding_init=INITIALIZER)
        self.conv_pool = c.conv_pool()
        self.norm = c.layer_norm("norm")
        self.dropout = RowDropout(c.dropout)
        self.layer = [c.layer() for _ in range(c.layers)]

    def __call__(self, texts: Sequences, *, train: bool = False) -> tuple[jax.Array, jax.Array]:
        hidden_BxKxH, mask_BxK = self._inputs(texts, train)
        for layer in self.layer:
            hidden_BxKxH = layer(hidden_BxKxH, mask_BxK, texts.batch_index, train)
        return hidden_BxKxH, mask_BxK

    def states_at(
        self, places_BxM: jax.Array, texts: Sequences, hidden_BxKxH: jax.Array, mask_BxK: jax.Array
    ) -> jax.Array:
        """Returns a state [B, M, H] for the tokens at some places after [CLS].

        Under conv-pool, it is the state of the position centred on the token, plus the
        token's own input embedding: Funnel's way (Dai et al., 2020), without a decoder.
        """
        positions_BxM, own_BxMxH = self._locate(places_BxM, texts, mask_BxK)
        return _pick(hidden_BxKxH, positions_BxM) + own_BxMxH

    def cls_and_states_at(
        self, places_BxM: jax.Array, texts: Sequences, train: bool
    ) -> tuple[jax.Array, jax.Array]:
        """Returns [CLS]'s state [B, H] and `states_at`. The last layer computes no others."""
        hidden, mask_BxK = self._inputs(texts, train)
        positions_BxM, own_BxMxH = self._locate(places_BxM, texts, mask_BxK)
        wanted = jnp.pad(positions_BxM, ((0, 0), (1, 0)))
        for layer in self.layer:
            only = wanted if layer is self.layer[-1] else None
            hidden = layer(hidden, mask_BxK, texts.batch_index, train, only)
        hidden = hidden if self.layer else _pick(hidden, wanted)
        return hidden[:, 0], hidden[:, 1:] + own_BxMxH

    def _inputs(self, texts: Sequences, train: bool) -> tuple[jax.Array, jax.Array]:
        if texts.ids.shape[1] > self.config.max_length:
            raise ValueError(
                f"{texts.ids.shape[1]} tokens exceed the {self.config.max_length} that fit"
            )
        vectors, mask, types = self.tokens(texts.ids), texts.mask.astype(bool), _type_ids(texts)
        if self.config.conv_pool_layers:
            vectors, mask, types = self._shorten(vectors, mask, types)
        hidden_BxKxH = self._embed(vectors, jnp.arange(mask.shape[1]), types)
        return self.dropout(hidden_BxKxH, texts.batch_index, train=train), mask

    def _locate(
        self, places_BxM: jax.Array, texts: Sequences, mask_BxK: jax.Array
    ) -> tuple[jax.Array, jax.Array | int]:
        """The tokens' positions, and what is added to the states there."""
        if not self.config.conv_pool_layers:
            return places_BxM, 0
        first, stride = self.conv_pool.alignment()
        nearest_BxM, offset_BxM = jnp.divmod(places_BxM - 1 - first, stride)
        last_Bx1 = jnp.maximum(mask_BxK.sum(axis=1, keepdims=True) - 1, 0)
        # The offset tells apart the tokens that share a position.
        ids, types = (_pick(each, places_BxM) for each in (texts.ids, _type_ids(texts)))
        own_BxMxH = self._embed(self.tokens(ids), offset_BxM, types)
        return jnp.clip(1 + nearest_BxM, 1, last_Bx1), own_BxMxH

    def _shorten(
        self, vectors_BxLxH: jax.Array, mask_BxL: jax.Array, types_BxL: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Pools everything but [CLS]. A position has the type of the token at its centre."""
        pooled, mask = self.conv_pool(vectors_BxLxH[:, 1:], mask_BxL[:, 1:])
        first, stride = self.conv_pool.alignment()
        last_Bx1 = jnp.maximum(mask_BxL.sum(axis=1, keepdims=True) - 1, 0)
        centres = jnp.minimum(1 + first + stride * jnp.arange(mask.shape[1]), last_Bx1)
        return (
            jnp.concatenate([vectors_BxLxH[:, :1], pooled], axis=1),
            jnp.concatenate([mask_BxL[:, :1], mask], axis=1),
            jnp.concatenate([types_BxL[:, :1], jnp.take_along_axis(types_BxL, centres, 1)], axis=1),
        )

    def _embed(self, vectors: jax.Array, positions: jax.Array, types: jax.Array) -> jax.Array:
        types = jnp.minimum(types, self.config.token_types - 1)  # RoBERTa has only one.
        return self.norm(vectors + self.positions(positions) + self.types(types))


class BertLayer(nn.Module):
    """A transformer layer: self-attention, then a feed-forward network, each with a norm after."""

    config: BertConfig

    @nn.compact
    def __call__(
        self,
        hidden_BxKxH: jax.Array,
        mask_BxK: jax.Array,
        batch_index_B: Any,
        train: bool,
        only_BxI: jax.Array | None = None,
    ) -> jax.Array:
        """Returns the new states [B, I, H] of all K positions, or `only` of some."""
        c = self.config

        def heads(name: str, states: jax.Array) -> jax.Array:
            return rearrange(
                c.dense(c.hidden_size, name)(states), "b k (n q) -> b k n q", n=c.heads
            )

        def dropout(values: jax.Array) -> jax.Array:
            drop = functools.partial(
                RowDropout(c.dropout), batch_index_N=batch_index_B, train=train
            )
            if only_BxI is None:
                return drop(values)
            # A position's mask doesn't depend on which others are computed.
            ones = jnp.ones((*values.shape[:-2], mask_BxK.shape[1], values.shape[-1]), values.dtype)
            return values * _pick(drop(ones).swapaxes(1, -2), only_BxI).swapaxes(1, -2)

        hidden_BxIxH = hidden_BxKxH if only_BxI is None else _pick(hidden_BxKxH, only_BxI)
        context = attend(
            heads("query", hidden_BxIxH),
            heads("key", hidden_BxKxH),
            heads("value", hidden_BxKxH),
            mask_BxK,
            dropout if train and c.dropout else None,
        )
        attended = c.dense(c.hidden_size, "attention_output")(context.reshape(hidden_BxIxH.shape))
        hidden_BxIxH = c.layer_norm("attention_norm")(hidden_BxIxH + dropout(attended))

        expanded = gelu(c.dense(c.feed_forward_size, "expand")(hidden_BxIxH))
        contracted = c.dense(c.hidden_size, "contract")(expanded)
        return c.layer_norm("output_norm")(hidden_BxIxH + dropout(contracted))


def gelu(values: jax.Array) -> jax.Array:
    """The exact GELU, through erf. `nn.gelu` goes through erfc, which is several times as slow."""
    return values * (1 + jax.lax.erf(values * 0.5**0.5)) / 2


def _pick(rows: jax.Array, places_BxM: jax.Array) -> jax.Array:
    """Gathers each row's entries at its own places."""
    return jnp.asarray(rows)[jnp.arange(len(rows))[:, None], places_BxM]


def _type_ids(texts: Sequences) -> jax.Array:
    return jnp.zeros_like(texts.ids) if texts.type_ids is None else jnp.asarray(texts.type_ids)
