"""A pretrained transformer as the text encoder of the length-transfer models."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.layouts import BucketedTexts
from lengthxfer.models.layers import mean_over_tokens
from lengthxfer.models.transformer import BertConfig


class TextBert(nn.Module):
    """The top `config.layers` layers of a BERT, which may be none, then a standardised mean.

    It takes the states that the frozen layers below gave, where `TextCNN` takes word vectors.
    A text of more states than the model has positions is read in windows.
    """

    config: BertConfig

    @nn.compact
    def __call__(self, vectors_UxH: jax.Array, *groups: BucketedTexts) -> list[jax.Array]:
        """Encodes each group of N texts as [N, H]."""
        c = self.config
        layers = [c.layer(f"layer_{index}") for index in range(c.layers)]
        # Set from the training texts, and never trained.
        centre_H = self.param("centre", nn.initializers.zeros, (c.hidden_size,))
        scale_H = self.param("scale", nn.initializers.ones, (c.hidden_size,))

        def mean_state(ids_BxL: jax.Array) -> jax.Array:
            window = min(ids_BxL.shape[1], 2 ** (c.max_positions.bit_length() - 1))
            ids_WxK = ids_BxL.reshape(-1, window)
            hidden_WxKxH = jnp.asarray(vectors_UxH)[ids_WxK]
            for layer in layers:
                hidden_WxKxH = layer(hidden_WxKxH, ids_WxK != PAD, None, False)
            return mean_over_tokens(hidden_WxKxH.reshape(*ids_BxL.shape, -1), ids_BxL != PAD)

        centre_H, scale_H = jax.lax.stop_gradient((centre_H, scale_H))
        means = (jnp.concatenate(list(map(mean_state, x.buckets)))[x.rows] for x in groups)
        return [((mean_NxH - centre_H) / scale_H).astype(c.dtype) for mean_NxH in means]
