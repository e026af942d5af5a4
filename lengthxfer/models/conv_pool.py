"""The conv-pool encoder (Marzban and Crick, section 3.2), and our residual form of it.

Shapes: B texts, L positions, E embedding size, K positions after pooling.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.models.layers import gelu, pick

_LIFT = 0.25  # Several times the deviation of a BERT's token vectors.


class ConvPool(nn.Module):
    """Shortens a sequence of embeddings, for any model to read afterwards.

    Each layer is an unpadded convolution with as many filters as dimensions, a ReLU and a
    max-pool, and turns m tokens into (m - width + 1) // pool. A text too short for that
    is read as if zeros followed it, and gives one position.
    """

    layers: int = 1
    width: int = 5
    pool: int = 2
    dtype: Any = None
    remat: bool = False  # Convolve again in the backward pass, to save memory.

    @nn.compact
    def __call__(
        self, inputs_BxLxE: jax.Array, mask_BxL: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """The shorter sequences [B, K, E], zero in their padding, and their mask [B, K].

        The mask is true on tokens. Padding must follow them, and may hold anything.
        """
        rows, length, size = inputs_BxLxE.shape
        mask = jnp.ones((rows, length), bool) if mask_BxL is None else mask_BxL.astype(bool)
        hidden = jnp.where(mask[..., None], inputs_BxLxE, 0)

        def shorten(convolve: nn.Conv, hidden: jax.Array) -> jax.Array:
            return nn.relu(convolve(hidden).reshape(rows, -1, self.pool, size).max(axis=2))

        for layer in range(self.layers):
            kept = max(1, (hidden.shape[1] - self.width + 1) // self.pool)
            read = kept * self.pool + self.width - 1
            hidden = jnp.pad(
                hidden[:, :read], ((0, 0), (0, max(0, read - hidden.shape[1])), (0, 0))
            )
            convolve = nn.Conv(
                size, (self.width,), padding="VALID", dtype=self.dtype, name=f"conv_{layer}"
            )
            hidden = (nn.remat(shorten) if self.remat else shorten)(convolve, hidden)
            lengths_B = mask.sum(axis=1)
            lengths_B = jnp.maximum((lengths_B - self.width + 1) // self.pool, lengths_B > 0)
            mask = jnp.arange(kept) < lengths_B[:, None]
            hidden = jnp.where(mask[..., None], hidden, 0)
        return hidden, mask

    @nn.nowrap
    def output_length(self, length: int) -> int:
        for _ in range(self.layers):
            length = max(1, (length - self.width + 1) // self.pool)
        return length

    @nn.nowrap
    def longest_input(self, output_length: int) -> int:
        """The most tokens that give no more than `output_length` positions."""
        for _ in range(self.layers):
            output_length = (output_length + 1) * self.pool + self.width - 2
        return output_length

    @nn.nowrap
    def alignment(self) -> tuple[int, int]:
        """(first, stride): position j is centred on `stride` tokens from first + j * stride on."""
        first = sum((self.width - 1) // 2 * self.pool**layer for layer in range(self.layers))
        return first, self.pool**self.layers


class ResidualConvPool(nn.Module):
    """Shortens a transformer's states, and keeps what they hold.

    Each layer is x + gelu(conv(norm(x))), then the mean of every `pool` positions. The first and
    the last token stay alone, since attention rests on [CLS] and [SEP] when it seeks nothing.
    With filters of zero, a layer is a plain mean, which pretrained layers above it can read.
    """

    layers: int = 1
    width: int = 5
    pool: int = 2
    dtype: Any = None
    remat: bool = False

    @nn.compact
    def __call__(
        self, inputs_BxLxE: jax.Array, mask_BxL: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
        """Returns the shorter sequences [B, K, E], their mask [B, K], each token's position in
        them [B, L], and each token's state [B, L, E] after the first convolution.
        """
        hidden, mask, unpooled = inputs_BxLxE, mask_BxL, []
        position_BxL = jnp.broadcast_to(jnp.arange(mask.shape[1]), mask.shape)
        kind = nn.remat(nn.Conv) if self.remat else nn.Conv
        norm = nn.LayerNorm(1e-5, use_bias=False, use_scale=False, use_fast_variance=False)
        for layer in range(self.layers):
            convolve = kind(hidden.shape[2], (self.width,), dtype=self.dtype, name=f"conv_{layer}")
            unpooled.append(hidden + gelu(convolve(jnp.where(mask[..., None], norm(hidden), 0))))
            hidden, mask, positions = mean_pool(unpooled[-1], mask, self.pool)
            position_BxL = pick(positions, position_BxL)
        return hidden, mask, position_BxL, unpooled[0]


def mean_pool(
    states_BxLxE: jax.Array, mask_BxL: jax.Array, pool: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns the pooled states [B, K, E], their mask, and each token's position [B, L]."""
    rows, length = mask_BxL.shape
    if length <= 2 or pool == 1:
        return states_BxLxE, mask_BxL, jnp.broadcast_to(jnp.arange(length), mask_BxL.shape)
    tokens, last_Bx1 = jnp.arange(length), mask_BxL.sum(axis=1, keepdims=True) - 1
    is_inner_BxLx1 = (tokens < last_Bx1)[..., None]

    def inner_sums(values: jax.Array) -> jax.Array:
        inner = jnp.where(is_inner_BxLx1, values, 0)[:, 1:-1]
        # One more window, for the last token of a row that has no padding.
        padded = jnp.pad(inner, ((0, 0), (0, -(length - 2) % pool + pool), (0, 0)))
        return padded.reshape(rows, -1, pool, values.shape[2]).sum(axis=2)

    means = inner_sums(states_BxLxE) / jnp.maximum(inner_sums(is_inner_BxLx1), 1)
    pooled_BxKxE = jnp.concatenate([states_BxLxE[:, :1], means], axis=1)
    end_Bx1 = jnp.minimum(last_Bx1, 1 + (last_Bx1 + pool - 2) // pool)
    positions = jnp.arange(pooled_BxKxE.shape[1])
    last_Bx1xE = pick(states_BxLxE, last_Bx1)
    pooled_BxKxE = jnp.where((positions == end_Bx1)[..., None], last_Bx1xE, pooled_BxKxE)
    position_BxL = jnp.where(tokens == last_Bx1, end_Bx1, (tokens + pool - 1) // pool)
    return pooled_BxKxE, positions <= end_Bx1, position_BxL


def passing_through(params: dict[str, Any]) -> dict[str, Any]:
    """Weights like `params` under which a position is the maximum of the vectors at its centre.

    Random filters would hide the embeddings from layers that were pretrained without any.
    The bias lifts negative values over the ReLU, and the layer norm after it takes it away.
    """

    def layer(kernel_WxExE: jax.Array) -> dict[str, jax.Array]:
        width, size, _ = kernel_WxExE.shape
        identity = jnp.zeros_like(kernel_WxExE).at[(width - 1) // 2].set(jnp.eye(size))
        return {"kernel": identity, "bias": jnp.full(size, _LIFT)}

    return {name: layer(each["kernel"]) for name, each in params.items()}
