"""A transformer's settings and its layer: BERT's, or ModernBERT's (Warner et al., 2024).

Shapes: B texts, K positions, I of which are computed, H hidden size, N attention heads of size Q.
"""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from lengthxfer.models.conv_pool import ConvPool, ResidualConvPool
from lengthxfer.models.layers import RowDropout, gelu, pick
from lengthxfer.ops.attention import all_at_once, attend, visible
from lengthxfer.ops.products import matmul

INITIALIZER = nn.initializers.truncated_normal(0.02)


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The defaults are the small BERT of Marzban and Crick.

    Attributes:
        dtype: Of the computation. Weights, normalisation and softmax stay in float32.
        remat: Compute each layer again in the backward pass, to save memory.
        architecture: "bert", or "modern": a gated feed-forward network and local attention, and
            no biases, token types or dropout of attention weights.
        positions: "learned" or "rotary". None is learned for bert, and rotary for modern.
        norm: "post" or "pre", to each block. None is post for bert, and pre for modern.
        local_rotary_base: Of the layers with local attention. None is `rotary_base`.
        attention_window: A local layer sees this many tokens to each side.
        global_every: The first layer and every so many after it see the whole text.
        conv_pool_after: Put residual conv-pool layers after this many transformer layers. None
            is the paper's conv-pool layers, which read the token vectors.
        relative_buckets: As in MPNet and T5, each head adds to its scores a bias for the distance,
            which falls into one of so many buckets.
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
    architecture: str = "bert"
    positions: str | None = None
    norm: str | None = None
    rotary_base: float = 1000.0
    local_rotary_base: float | None = None
    attention_window: int = 64
    global_every: int = 3
    conv_pool_after: int | None = None
    relative_buckets: int = 0

    @property
    def is_modern(self) -> bool:
        return self.architecture == "modern"

    @property
    def is_rotary(self) -> bool:
        return self.positions == "rotary" if self.positions else self.is_modern

    @property
    def is_pre_norm(self) -> bool:
        return self.norm == "pre" if self.norm else self.is_modern

    @property
    def is_original(self) -> bool:
        """Whether it is BERT as published, with the paper's conv-pool layers or none."""
        return not (self.is_modern or self.is_rotary or self.is_pre_norm or self.pools_states)

    @property
    def pools_states(self) -> bool:
        """Whether it has residual conv-pool layers."""
        return bool(self.conv_pool_layers) and self.conv_pool_after is not None

    @property
    def pools_tokens(self) -> bool:
        """Whether it has the paper's conv-pool layers."""
        return bool(self.conv_pool_layers) and self.conv_pool_after is None

    @property
    def max_length(self) -> int:
        """The most tokens that fit the positions, [CLS] and [SEP] included."""
        if not self.pools_tokens:
            return self.max_positions
        return 1 + int(self.conv_pool(parent=None).longest_input(self.max_positions - 1))

    def is_local(self, layer: int) -> bool:
        return self.is_modern and layer % self.global_every > 0

    def stride(self, layer: int) -> int:
        """Returns how many tokens lie between two positions, after residual conv-pool layers."""
        is_pooled = self.conv_pool_after is not None and layer >= self.conv_pool_after
        return int(self.conv_pool_size**self.conv_pool_layers) if is_pooled else 1

    def conv_pool(self, **kwargs: Any) -> Any:
        kind = ResidualConvPool if self.pools_states else ConvPool
        sizes = self.conv_pool_layers, self.conv_pool_width, self.conv_pool_size
        return kind(*sizes, dtype=self.dtype, remat=self.remat, **kwargs)

    def layer(self, name: str | None = None, index: int = 0) -> "BertLayer":
        kind = nn.remat(BertLayer, static_argnums=(4,)) if self.remat else BertLayer
        return kind(self, index, name=name)

    def dense(self, size: int, name: str) -> "BertDense":
        return BertDense(size, not self.is_modern, self.dtype, name=name)

    def layer_norm(self, name: str) -> nn.LayerNorm:
        return nn.LayerNorm(
            self.layer_norm_epsilon,
            self.dtype,
            use_bias=not self.is_modern,
            use_fast_variance=False,
            name=name,
        )


class BertDense(nn.Module):
    """A linear layer that returns `dtype`, and multiplies in bfloat16 if that or its kernel is."""

    size: int
    use_bias: bool
    dtype: Any

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        kernel = self.param("kernel", INITIALIZER, (inputs.shape[-1], self.size))
        operands = jnp.bfloat16 if kernel.dtype == jnp.bfloat16 else self.dtype
        outputs = matmul(inputs.astype(operands), kernel)
        if self.use_bias:
            outputs += self.param("bias", nn.initializers.zeros, (self.size,))
        return outputs.astype(self.dtype)


class BertLayer(nn.Module):
    """A transformer layer: self-attention, then a feed-forward network.

    Each block f gives norm(x + f(x)) or, with pre-norm, x + f(norm(x)).

    Attributes:
        index: Its place in the stack, which decides how far it sees.
    """

    config: BertConfig
    index: int = 0

    @nn.compact
    def __call__(
        self,
        hidden_BxKxH: jax.Array,
        mask_BxK: jax.Array,
        batch_index_B: Any,
        train: bool,
        only_BxI: jax.Array | None = None,
    ) -> jax.Array:
        """Returns the new states [B, I, H] of all K positions, or `only` of some.

        The mask is true on tokens or, for packed rows, has their segment ids.
        """
        c = self.config

        def dropout(values: jax.Array) -> jax.Array:
            drop = functools.partial(
                RowDropout(c.dropout), batch_index_N=batch_index_B, train=train
            )
            if only_BxI is None:
                return drop(values)
            # A position's mask doesn't depend on which others are computed.
            ones = jnp.ones((*values.shape[:-2], mask_BxK.shape[1], values.shape[-1]), values.dtype)
            return values * pick(drop(ones).swapaxes(1, -2), only_BxI).swapaxes(1, -2)

        def attention(states_BxKxH: jax.Array) -> jax.Array:
            has_dropout = train and c.dropout and not c.is_modern
            drop_weights = dropout if has_dropout else None
            return dropout(self._attention(states_BxKxH, mask_BxK, only_BxI, drop_weights))

        hidden_BxIxH = hidden_BxKxH if only_BxI is None else pick(hidden_BxKxH, only_BxI)
        if not c.is_pre_norm:
            hidden_BxIxH = c.layer_norm("attention_norm")(hidden_BxIxH + attention(hidden_BxKxH))
            update_BxIxH = dropout(self._feed_forward(hidden_BxIxH))
            return c.layer_norm("output_norm")(hidden_BxIxH + update_BxIxH)

        # The first layer reads the embeddings' own norm.
        normed_BxKxH = c.layer_norm("attention_norm")(hidden_BxKxH) if self.index else hidden_BxKxH
        hidden_BxIxH = hidden_BxIxH.astype(jnp.float32) + attention(normed_BxKxH)
        return hidden_BxIxH + dropout(self._feed_forward(c.layer_norm("output_norm")(hidden_BxIxH)))

    @nn.nowrap
    def _attention(
        self, states_BxKxH: jax.Array, mask_BxK: jax.Array, only_BxI: jax.Array | None, dropout: Any
    ) -> jax.Array:
        c = self.config
        is_local, stride = c.is_local(self.index), c.stride(self.index)

        def heads(name: str, states: jax.Array) -> jax.Array:
            return rearrange(
                c.dense(c.hidden_size, name)(states), "b k (n q) -> b k n q", n=c.heads
            )

        states_BxIxH = states_BxKxH if only_BxI is None else pick(states_BxKxH, only_BxI)
        query = heads("query", states_BxIxH)
        key, value = heads("key", states_BxKxH), heads("value", states_BxKxH)
        if c.is_rotary:
            base = (is_local and c.local_rotary_base) or c.rotary_base
            angles = turns(stride * np.arange(mask_BxK.shape[1]), query.shape[-1], base)
            query = _rotate(query, angles if only_BxI is None else angles[only_BxI])
            key = _rotate(key, angles)
        if c.relative_buckets:
            places_K = np.arange(mask_BxK.shape[1])
            buckets_KxK = jnp.asarray(
                distance_buckets(places_K - places_K[:, None], c.relative_buckets)
            )
            table = nn.Embed(c.relative_buckets, c.heads, name="distances")
            bias = table(buckets_KxK[None] if only_BxI is None else buckets_KxK[only_BxI])
            is_visible = visible(mask_BxK, only_BxI)
            context = all_at_once(query, key, value, is_visible, dropout, jnp.moveaxis(bias, 3, 1))
        else:
            window = max(1, c.attention_window // stride) if is_local else None
            context = attend(
                query, key, value, mask_BxK, dropout, window=window, places_BxI=only_BxI
            )
        return c.dense(c.hidden_size, "attention_output")(context.reshape(states_BxIxH.shape))

    @nn.nowrap
    def _feed_forward(self, states_BxIxH: jax.Array) -> jax.Array:
        c = self.config
        expanded = gelu(c.dense(c.feed_forward_size, "expand")(states_BxIxH))
        if c.is_modern:
            expanded *= c.dense(c.feed_forward_size, "gate")(states_BxIxH)
        return c.dense(c.hidden_size, "contract")(expanded)


def distance_buckets(ahead: np.ndarray, count: int) -> np.ndarray:
    """Returns the bucket of each distance by which a key is ahead (Raffel et al., 2020).

    Each direction has half of the buckets. Half of those are exact, and the rest grow up to 128.
    """
    exact = count // 4
    steps = np.log2(np.maximum(abs(ahead), exact) / exact) / np.log2(128 / exact) * exact
    far = np.minimum(exact + steps.astype(int), count // 2 - 1)
    return np.asarray((ahead > 0) * (count // 2) + np.minimum(abs(ahead), far), np.int32)


def turns(places_K: np.ndarray, size: int, base: float) -> jax.Array:
    """Returns the cosines, then the sines, of place * base^(-2i / Q) as [K, 1, Q]."""
    # Rounded to float32 where the published models' angles were.
    frequencies = 1 / np.float32(base) ** (np.arange(0, size, 2, dtype=np.float32) / size)
    angles = places_K.astype(np.float32)[:, None, None] * frequencies
    return jnp.asarray(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1))


def _rotate(heads_BxKxNxQ: jax.Array, angles: jax.Array) -> jax.Array:
    """Turns each pair of dimensions (i, i + Q/2) by its angle (Su et al., 2021)."""
    (x, y), (cos, sin) = jnp.split(heads_BxKxNxQ, 2, axis=-1), jnp.split(angles, 2, axis=-1)
    turned = jnp.concatenate([x * cos - y * sin, y * cos + x * sin], axis=-1)
    return turned.astype(heads_BxKxNxQ.dtype)
