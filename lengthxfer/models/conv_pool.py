"""The conv-pool encoder (Marzban and Crick, section 3.2).

Shapes: B texts, L positions, E embedding size, K positions after pooling.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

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
