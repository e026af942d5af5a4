"""MILNet (Angelidis and Lapata, 2018).

Unlike the original, it has dropout before its GRU and not inside it, and only the classifier's
weights have a max-norm. It reads a short test text by its sentences, as BaggedCNN does.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import PADDING_ROW
from lengthxfer.batching.documents import Documents
from lengthxfer.models.layers import (
    Dense,
    Outputs,
    RowDropout,
    SegmentAttention,
    head,
    token_vectors,
)
from lengthxfer.ops.products import matmul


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
        segments_SxH = dropout(segments_SxH, documents.segment_index, train=train)
        logits_SxC = head(self.num_classes, "bag_head")(segments_SxH)

        is_padding_S = documents.segment_index == PADDING_ROW
        document_S = jnp.where(is_padding_S, PADDING_ROW, documents.document_of_segment)
        forward = _GRU(self.gru_size, name="forward")(segments_SxH, document_S)
        backward = _GRU(self.gru_size, name="backward")(segments_SxH[::-1], document_S[::-1])[::-1]
        attend = SegmentAttention(name="attention")
        _, attention_S = attend(jnp.hstack([forward, backward]), documents)

        mixed_DxC = jax.ops.segment_sum(
            attention_S[:, None] * nn.softmax(logits_SxC),
            documents.document_of_segment,
            len(documents.document_index),
        )
        logits_DxC = jnp.log(mixed_DxC + 1e-12)  # A document may have no segments.
        return Outputs.from_logits(
            logits_DxC, {"bag": logits_DxC}, {"bag": logits_SxC}, attention_S
        )


class _GRU(nn.Module):
    """A GRU over all segments in one pass, whose state is reset at the start of each document."""

    size: int

    @nn.compact
    def __call__(self, inputs_SxH: jax.Array, document_S: jax.Array) -> jax.Array:
        recurrent = self.param(
            "recurrent", nn.initializers.orthogonal(), (self.size, 3 * self.size)
        )
        gates_SxG = Dense(3 * self.size, name="inputs")(inputs_SxH)

        def read(state: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            gates_G, same_document = row
            state = jnp.where(same_document, state, 0)
            input_reset, input_update, input_candidate = jnp.split(gates_G, 3)
            state_gates_G = matmul(state.astype(inputs_SxH.dtype), recurrent)
            state_reset, state_update, state_candidate = jnp.split(state_gates_G, 3)
            reset = nn.sigmoid(input_reset + state_reset)
            update = nn.sigmoid(input_update + state_update)
            candidate = jnp.tanh(input_candidate + reset * state_candidate)
            state = update * state + (1 - update) * candidate
            return state, state.astype(inputs_SxH.dtype)

        same_document_S = document_S == jnp.roll(document_S, 1)
        return jax.lax.scan(read, jnp.zeros(self.size), (gates_SxG, same_document_S))[1]
