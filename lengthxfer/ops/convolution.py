"""Convolution and max-over-time pooling, by definition.

Shapes: U distinct tokens, E embedding size, N texts, L positions, W filter width, F filters.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.documents import BucketedTexts
from lengthxfer.ops.products import matmul


def best_window_scores(
    vectors_UxE: jax.Array, kernel_WxExF: jax.Array, groups: Sequence[BucketedTexts]
) -> list[jax.Array]:
    """Each filter's highest score on each text, as one [N, F] array per group of texts.

    Every window that covers a token counts, and no other, so padding changes nothing.
    A text without tokens scores minus infinity. The products take the kernel's dtype.
    """
    width = len(kernel_WxExF)
    # One product serves all buckets. A GPU takes minutes to tune a convolution for each.
    terms_UxWxF = matmul(vectors_UxE.astype(kernel_WxExF.dtype), kernel_WxExF.swapaxes(0, 1))

    def score_text(ids_L: jax.Array) -> jax.Array:
        ids_L = jnp.pad(ids_L, width - 1, constant_values=PAD)
        terms_LxWxF, count = terms_UxWxF[ids_L], len(ids_L) - width + 1
        scores_LxF = sum(terms_LxWxF[offset : offset + count, offset] for offset in range(width))
        covers_token_L = (sliding_windows(ids_L, width) != PAD).any(axis=0)
        return jnp.where(covers_token_L[:, None], scores_LxF, -jnp.inf).max(axis=0)

    return [
        jnp.concatenate([jax.vmap(score_text)(bucket) for bucket in texts.buckets])[texts.rows]
        for texts in groups
    ]


def sliding_windows(ids_L: jax.Array, width: int) -> jax.Array:
    """[W, L - W + 1]: column i holds the ids from position i on."""
    count = len(ids_L) - width + 1
    return jnp.stack([ids_L[offset : offset + count] for offset in range(width)])
