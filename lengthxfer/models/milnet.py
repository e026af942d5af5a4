"""MILNet (Angelidis and Lapata, 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.documents import SPARE, Documents
from lengthxfer.models.layers import RowDropout, SegmentAttention, head, token_vectors
from lengthxfer.models.outputs import Outputs


class MILNet(nn.Module):
    """Classifies each segment, and mixes the probabilities. The GRU feeds only the attention.

    p_i = softmax(W s_i + b)      a = attention(BiGRU(s))      p = sum_i a_i p_i
    """

    embedding: nn.Module | None
    encoder: nn.Module
    num_classes: int
    dropout: float = 0.5
    gru_size: int = 150

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        vectors_UxE = token_vectors(self.embedding, documents)
        (segments_SxH,) = self.encoder(vectors_UxE, documents.segments)
        dropout = RowDropout(self.dropout)
        segments_SxH = dropout(segments_SxH, documents.segment_positions, train=train)
        logits_SxC = head(self.num_classes, "bag")(segments_SxH)

        is_spare_S = documents.segment_positions == SPARE
        owner_S = jnp.where(is_spare_S, SPARE, documents.document_of_segment)
        forward = _GRU(self.gru_size, name="forward")(segments_SxH, owner_S)
        backward = _GRU(self.gru_size, name="backward")(segments_SxH[::-1], owner_S[::-1])[::-1]
        attend = SegmentAttention(name="attention")
        _, attention_S = attend(jnp.hstack([forward, backward]), documents)

        mixed_DxC = jax.ops.segment_sum(
            attention_S[:, None] * nn.softmax(logits_SxC),
            documents.document_of_segment,
            len(documents.document_positions),
        )
        logits_DxC = jnp.log(mixed_DxC + 1e-12)  # A document may have no segments.
        return Outputs(
            nn.softmax(logits_DxC), {"bag": logits_DxC}, {"bag": logits_SxC}, attention_S
        )


class _GRU(nn.Module):
    """One pass over all segments, starting afresh at each document, so no shape has their count."""

    size: int

    @nn.compact
    def __call__(self, inputs_SxH: jax.Array, owner_S: jax.Array) -> jax.Array:
        recurrent = self.param(
            "recurrent", nn.initializers.orthogonal(), (self.size, 3 * self.size)
        )
        gates_SxG = nn.Dense(3 * self.size, name="inputs")(inputs_SxH)

        def read(state: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            gates_G, goes_on = row
            state = jnp.where(goes_on, state, 0)
            new, old = jnp.split(gates_G, 3), jnp.split(state @ recurrent, 3)
            reset, keep = nn.sigmoid(new[0] + old[0]), nn.sigmoid(new[1] + old[1])
            state = keep * state + (1 - keep) * jnp.tanh(new[2] + reset * old[2])
            return state, state

        goes_on_S = owner_S == jnp.roll(owner_S, 1)
        return jax.lax.scan(read, jnp.zeros(self.size), (gates_SxG, goes_on_S))[1]
