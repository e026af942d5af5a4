"""The parts that the classifiers are made of, and what they all return.

An embedding or encoder is given a `dtype`, and the layers above it multiply in the dtype of
their input. Weights and logits are always float32.
"""

from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from lengthxfer.batching.batches import PAD, PADDING_ROW
from lengthxfer.batching.documents import Documents, PackedTexts, Texts
from lengthxfer.ops import convolution
from lengthxfer.ops import packed_convolution as packed
from lengthxfer.ops.products import matmul
from lengthxfer.ops.random_masks import bernoulli_rows


@struct.dataclass
class Outputs:
    """A classifier's prediction, and the logits of each of its heads for the losses.

    Attributes:
        probabilities: [D, C], the softmax of `logits`.
        document_logits: [D, C] by head. The names are the first paper's: "lone" reads a text
            whole, "bag" reads its segments, and "joint" reads both encodings.
        segment_logits: [S, C] by head, for models that read segments.
        attention: [S], each segment's weight in the bag of its document.
        logits: [D, C], the model's prediction for each document.
    """

    probabilities: jax.Array
    document_logits: dict[str, jax.Array]
    segment_logits: dict[str, jax.Array] = struct.field(default_factory=dict)
    attention: jax.Array | None = None
    logits: jax.Array = None  # type: ignore[assignment]  # Last, as the others' order is public.

    @classmethod
    def from_logits(
        cls,
        logits_DxC: jax.Array,
        document_logits: dict[str, jax.Array] | None = None,
        segment_logits: dict[str, jax.Array] | None = None,
        attention_S: jax.Array | None = None,
    ) -> Self:
        heads = document_logits or {}, segment_logits or {}
        return cls(jax.nn.softmax(logits_DxC), *heads, attention_S, logits_DxC)


class Embedding(nn.Module):
    """A table of token vectors, in which id 0 is padding and reads as zeros.

    `num_tokens` only sizes a new table. `apply` takes a table with any number of rows:
    a step may pass just the rows of its batch, and a saved model has more than it trained.
    """

    num_tokens: int
    size: int = 300
    dtype: Any = "float32"

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        def new_table() -> jax.Array:
            shape = (self.num_tokens, self.size)
            return jax.random.uniform(self.make_rng("params"), shape, minval=-0.25, maxval=0.25)

        table = self.variable("params", "table", new_table).value
        return jnp.where((ids != PAD)[..., None], jnp.take(table, ids, axis=0), 0).astype(
            self.dtype
        )


def token_vectors(embedding: nn.Module | None, documents: Documents) -> jax.Array:
    """Returns the vectors [U, E] of a batch's tokens, from the embedding or else from the batch."""
    if embedding is None:  # They may come in half precision.
        return jnp.asarray(documents.vectors, jnp.float32)
    return jnp.asarray(embedding(documents.token_ids))


class TextCNN(nn.Module):
    """Kim's (2014) encoder: convolutions of several widths, ReLU, and the maximum over time.

    Attributes:
        dtype: Of the convolutions and the encodings.
        remat: Convolve again in the backward pass, to save memory.
        frozen_vectors: The vectors need no gradient, which halves the work on a CPU.
    """

    widths: tuple[int, ...] = (3, 4, 5)
    filters: int = 100
    dtype: Any = "float32"
    remat: bool = False
    frozen_vectors: bool = False

    @nn.compact
    def __call__(self, vectors_UxE: jax.Array, *groups: Texts) -> list[jax.Array]:
        """Encodes each group of N texts as [N, widths * filters]. Groups share work on a CPU."""
        score: Any = convolution.best_window_scores
        if isinstance(groups[0], PackedTexts):
            score = packed.best_window_scores
            score = packed.best_window_scores_of_frozen if self.frozen_vectors else score
        score = jax.checkpoint(score) if self.remat else score
        by_width = []
        for width in self.widths:
            shape = (width, vectors_UxE.shape[1], self.filters)
            kernel = self.param(f"kernel_{width}", nn.initializers.glorot_uniform(), shape)
            bias = self.param(f"bias_{width}", nn.initializers.zeros, (self.filters,))
            # ReLU is monotone, so it can wait until after the maximum.
            scores = score(vectors_UxE, kernel.astype(self.dtype), groups)
            by_width.append(
                [nn.relu(scores_NxF + bias).astype(self.dtype) for scores_NxF in scores]
            )
        return [jnp.concatenate(parts, axis=1) for parts in zip(*by_width, strict=True)]


class Dense(nn.Module):
    """A linear layer that multiplies in its input's dtype, and returns float32 [..., size]."""

    size: int
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (inputs.shape[-1], self.size))
        return matmul(inputs, kernel) + self.param("bias", self.bias_init, (self.size,))


class SegmentAttention(nn.Module):
    """Pools segments into documents with weights softmax(v . tanh(W s + b)).

    v starts at zero, so the pool is a mean until something trains it.
    """

    @nn.compact
    def __call__(
        self, segments_SxH: jax.Array, documents: Documents
    ) -> tuple[jax.Array, jax.Array]:
        """The documents' encodings [D, H] and the segments' weights [S]."""
        size, dtype = segments_SxH.shape[1], segments_SxH.dtype
        query_H = self.param("query", nn.initializers.zeros, (size,))
        scores_S = matmul(jnp.tanh(Dense(size, name="keys")(segments_SxH)).astype(dtype), query_H)

        document_S, count = documents.document_of_segment, len(documents.document_index)
        is_real_S = documents.segment_index != PADDING_ROW
        scores_S = jnp.where(is_real_S, scores_S, jnp.finfo(scores_S.dtype).min)
        top_D = jax.ops.segment_max(jax.lax.stop_gradient(scores_S), document_S, count)
        weights_S = jnp.exp(scores_S - top_D[document_S])
        weights_S *= is_real_S / jax.ops.segment_sum(weights_S, document_S, count)[document_S]
        pooled_DxH = jax.ops.segment_sum(weights_S[:, None] * segments_SxH, document_S, count)
        return pooled_DxH.astype(dtype), weights_S


def mean_over_segments(values_SxC: jax.Array, documents: Documents) -> jax.Array:
    """Averages each document's segments, giving [D, C]; zero for a document without any."""
    is_real_Sx1 = (documents.segment_index != PADDING_ROW)[:, None].astype(values_SxC.dtype)
    totals_DxC, counts_Dx1 = (
        jax.ops.segment_sum(each, documents.document_of_segment, len(documents.document_index))
        for each in (values_SxC * is_real_Sx1, is_real_Sx1)
    )
    return totals_DxC / jnp.maximum(counts_Dx1, 1)


def mean_over_tokens(states_BxLxH: jax.Array, mask_BxL: jax.Array) -> jax.Array:
    """Averages each row's states where the mask is true, giving float32 [B, H]; zero if nowhere."""
    total_BxH = jnp.sum(states_BxLxH * mask_BxL[..., None], axis=1, dtype=jnp.float32)
    return total_BxH / jnp.maximum(mask_BxL.sum(axis=1, keepdims=True), 1)


class RowDropout(nn.Module):
    """Dropout whose mask for a row depends on that row's index in the whole batch.

    Padding, and the number of devices that share a batch, therefore change no result.
    """

    rate: float

    @nn.compact
    def __call__(self, rows: jax.Array, batch_index_N: jax.Array, *, train: bool) -> jax.Array:
        if not train or self.rate == 0:
            return rows
        keys_N = jax.vmap(jax.random.fold_in, (None, 0))(self.make_rng("dropout"), batch_index_N)
        is_kept = bernoulli_rows(keys_N, 1 - self.rate, rows.shape[1:])
        return jnp.where(is_kept, rows / (1 - self.rate), 0)


def head(num_classes: int, name: str) -> Dense:
    """Returns a linear classifier whose weights start at zero."""
    return Dense(num_classes, kernel_init=nn.initializers.zeros, name=name)


def gelu(values: jax.Array) -> jax.Array:
    """The exact GELU, through erf. `nn.gelu` goes through erfc, which is several times as slow."""
    return values * (1 + jax.lax.erf(values * 0.5**0.5)) / 2


def pick(rows: jax.Array, places_BxM: jax.Array) -> jax.Array:
    """Gathers each row's entries at its own places."""
    return jnp.asarray(rows)[jnp.arange(len(rows))[:, None], places_BxM]
