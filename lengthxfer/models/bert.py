"""BERT (Devlin et al., 2019) or ModernBERT, with optional conv-pool layers that shorten the text.

Shapes: B texts, L tokens, M of which are asked for, K positions after pooling (L without),
H hidden size.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.sequences import Sequences
from lengthxfer.models.layers import RowDropout, pick
from lengthxfer.models.transformer import INITIALIZER, BertConfig, BertLayer


class _Shortened(NamedTuple):
    """A text after the conv-pool layers, if any, and where to find M of its tokens."""

    hidden: jax.Array  # [B, K, H]
    mask: jax.Array  # [B, K]: true on tokens, or their segment ids.
    positions: jax.Array  # [B, M]
    own: jax.Array | int  # [B, M, H]: what is added to the last states at those positions.
    layers_left: Sequence[BertLayer]


class Bert(nn.Module):
    """Maps `Sequences` to hidden states [B, K, H] and their mask [B, K]. [CLS] comes first.

    With `segment_ids`, the texts of a row don't attend to each other, and learned positions start
    again with each. A conv-pool layer's filters still reach across their boundary.
    """

    config: BertConfig

    def setup(self) -> None:
        c = self.config
        if c.pools_tokens and not c.is_original:
            raise ValueError("the paper's conv-pool layers need its BERT; set conv_pool_after")
        self.tokens = nn.Embed(c.vocabulary_size, c.hidden_size, embedding_init=INITIALIZER)
        self.positions = nn.Embed(c.max_positions, c.hidden_size, embedding_init=INITIALIZER)
        self.types = nn.Embed(c.token_types, c.hidden_size, embedding_init=INITIALIZER)
        self.conv_pool = c.conv_pool()
        self.norm = c.layer_norm("norm")
        self.dropout = RowDropout(c.dropout)
        self.layer = [c.layer(index=index) for index in range(c.layers)]
        self.final_norm = c.layer_norm("final_norm") if c.is_pre_norm else lambda states: states

    def __call__(self, texts: Sequences, *, train: bool = False) -> tuple[jax.Array, jax.Array]:
        hidden_BxKxH, mask_BxK, _, _, layers = self._lower_layers(texts.ids[:, :0], texts, train)
        for layer in layers:
            hidden_BxKxH = _in_turn(layer, hidden_BxKxH, mask_BxK, texts.batch_index, train)
        return self.final_norm(hidden_BxKxH), mask_BxK.astype(bool)

    def cls_and_states_at(
        self, places_BxM: jax.Array, texts: Sequences, train: bool
    ) -> tuple[jax.Array, jax.Array]:
        """Returns [CLS]'s state [B, H], and a state [B, M, H] for the tokens at some later places.

        The last layer computes no others. Under conv-pool, a token gets the state of the position
        that covers it, plus what the pooling lost of it: Funnel's way (Dai et al., 2020), without
        a decoder. The paper's layers add the token's input embedding, and residual ones its state
        before the pooling less the pooled one.
        """
        hidden, mask_BxK, positions_BxM, own, layers = self._lower_layers(places_BxM, texts, train)
        wanted = jnp.pad(positions_BxM, ((0, 0), (1, 0)))
        for layer in layers:
            only = wanted if layer is layers[-1] else None
            hidden = _in_turn(layer, hidden, mask_BxK, texts.batch_index, train, only)
        hidden = hidden if layers else pick(hidden, wanted)
        return self.final_norm(hidden[:, 0]), self.final_norm(hidden[:, 1:] + own)

    def _lower_layers(self, places_BxM: jax.Array, texts: Sequences, train: bool) -> _Shortened:
        c, (hidden, mask) = self.config, self._inputs(texts, train)
        if not c.pools_states:
            return _Shortened(hidden, mask, *self._locate(places_BxM, texts, mask), self.layer)
        for layer in self.layer[: c.conv_pool_after]:
            hidden = _in_turn(layer, hidden, mask, texts.batch_index, train)
        pooled, mask, position_BxL, unpooled_BxLxH = self.conv_pool(hidden, mask.astype(bool))
        if texts.segment_ids is not None:  # A position on a boundary belongs to the later text.
            rows_Bx1, ids_BxK = jnp.arange(len(mask))[:, None], jnp.zeros(mask.shape, jnp.int32)
            mask *= ids_BxK.at[rows_Bx1, position_BxL].max(texts.segment_ids)
        positions_BxM = pick(position_BxL, places_BxM)
        own_BxMxH = pick(unpooled_BxLxH, places_BxM) - pick(pooled, positions_BxM)
        return _Shortened(pooled, mask, positions_BxM, own_BxMxH, self.layer[c.conv_pool_after :])

    def _inputs(self, texts: Sequences, train: bool) -> tuple[jax.Array, jax.Array]:
        if texts.ids.shape[1] > self.config.max_length:
            raise ValueError(
                f"{texts.ids.shape[1]} tokens exceed the {self.config.max_length} that fit"
            )
        vectors, mask, types = self.tokens(texts.ids), texts.mask.astype(bool), _type_ids(texts)
        if self.config.pools_tokens:
            vectors, mask, types = self._pool_tokens(vectors, mask, types)
        positions = jnp.arange(mask.shape[1])
        if texts.segment_ids is not None:
            if self.config.pools_tokens:
                raise ValueError("the paper's conv-pool layers can't read packed rows")
            mask = jnp.asarray(texts.segment_ids)
            positions -= jax.lax.cummax(positions * (mask != jnp.roll(mask, 1, axis=1)), axis=1)
        hidden_BxKxH = self._embed(vectors, positions, types)
        return self.dropout(hidden_BxKxH, texts.batch_index, train=train), mask

    def _locate(
        self, places_BxM: jax.Array, texts: Sequences, mask_BxK: jax.Array
    ) -> tuple[jax.Array, jax.Array | int]:
        """Returns the tokens' positions under the paper's conv-pool, and their own embeddings."""
        if not self.config.pools_tokens:
            return places_BxM, 0
        first, stride = self.conv_pool.alignment()
        nearest_BxM, offset_BxM = jnp.divmod(places_BxM - 1 - first, stride)
        last_Bx1 = jnp.maximum(mask_BxK.sum(axis=1, keepdims=True) - 1, 0)
        # The offset tells apart the tokens that share a position.
        ids, types = (pick(each, places_BxM) for each in (texts.ids, _type_ids(texts)))
        own_BxMxH = self._embed(self.tokens(ids), offset_BxM, types)
        return jnp.clip(1 + nearest_BxM, 1, last_Bx1), own_BxMxH

    def _pool_tokens(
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
        c = self.config
        if not c.is_rotary:
            vectors += self.positions(positions)
        if not c.is_modern:
            vectors += self.types(jnp.minimum(types, c.token_types - 1))  # RoBERTa has only one.
        return self.norm(vectors)


def _in_turn(layer: BertLayer, hidden_BxKxH: jax.Array, *more: Any) -> jax.Array:
    """Applies a layer. Under remat, no work on its weights or their gradients may leave its turn.

    The compiler would otherwise hold many layers' worth of both, where FSDP has room for one.
    """
    if not layer.config.remat or layer.is_initializing():
        return layer(hidden_BxKxH, *more)
    weights, hidden_BxKxH = jax.lax.optimization_barrier((layer.variables["params"], hidden_BxKxH))
    apply = nn.map_variables(
        lambda x: x(hidden_BxKxH, *more), "params", lambda _: {"params": weights}
    )
    return jnp.asarray(apply(layer))


def _type_ids(texts: Sequences) -> jax.Array:
    return jnp.zeros_like(texts.ids) if texts.type_ids is None else jnp.asarray(texts.type_ids)
