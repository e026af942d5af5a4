"""The function of `convolution.py`, computed the way that is fast on a CPU.

A window's score is the sum, over its offsets k, of (vector of the token at k) @ kernel[k].
So each distinct token is multiplied by the kernel once, and windows only add rows up.
A maximum passes gradient to a single window: the winners are found without gradient,
and only their scores are computed again with it.

Shapes as in `convolution.py`, with P packed positions and C chunks.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from einops import rearrange

from lengthxfer.data.layouts import CHUNK, PAD, PackedTexts
from lengthxfer.ops.convolution import sliding_windows


def best_window_scores(
    vectors_UxE: jax.Array, kernel_WxExF: jax.Array, groups: Sequence[PackedTexts]
) -> list[jax.Array]:
    """Each filter's highest score on each text, as one [N, F] array per group of texts."""
    width, _, filters = kernel_WxExF.shape
    projected_UxWF = vectors_UxE @ rearrange(kernel_WxExF, "w e f -> e (w f)")
    projected_UWxF = projected_UxWF.reshape(-1, filters)
    return [_score_texts(projected_UWxF, width, texts) for texts in groups]


def _score_texts(projected_UWxF: jax.Array, width: int, texts: PackedTexts) -> jax.Array:
    if texts.gap < width - 1:
        raise ValueError(f"filters of width {width} would reach across a gap of {texts.gap}")
    # Window p ends at position p, so all the windows of a text lie in its own chunks.
    ids_WxP = sliding_windows(jnp.pad(texts.ids, (width - 1, 0), constant_values=PAD), width)
    rows_WxP = ids_WxP * width + jnp.arange(width)[:, None]
    covers_token_P = (ids_WxP != PAD).any(axis=0)
    # Without the barrier, XLA works the rows out again for each of the filters.
    rows_WxP, covers_token_P = jax.lax.optimization_barrier((rows_WxP, covers_token_P))

    constant_UWxF = jax.lax.stop_gradient(projected_UWxF)
    scores_PxF = sum(_take(constant_UWxF, rows_P) for rows_P in rows_WxP)
    best_NxF, winners_NxF = _find_winners(
        jnp.where(covers_token_P[:, None], scores_PxF, -jnp.inf), texts
    )

    filters = projected_UWxF.shape[1]
    cells_WxNxF = jax.vmap(_take, (0, None))(rows_WxP, winners_NxF) * filters + jnp.arange(filters)
    scores_NxF = _take(projected_UWxF.ravel(), cells_WxNxF).sum(axis=0)
    return jnp.where(jnp.isfinite(best_NxF), scores_NxF, best_NxF)


def _find_winners(scores_PxF: jax.Array, texts: PackedTexts) -> tuple[jax.Array, jax.Array]:
    """The best score [N, F] of each text and filter, and the position where it stands."""

    def max_over_text(values_CxF: jax.Array) -> jax.Array:
        return jax.ops.segment_max(
            values_CxF, texts.text_of_chunk, texts.count, indices_are_sorted=True
        )

    chunked = rearrange(scores_PxF, "(c i) f -> c i f", i=CHUNK)
    best_CxF = chunked.max(axis=1)
    position_CxF = chunked.argmax(axis=1) + CHUNK * jnp.arange(len(chunked))[:, None]
    best_NxF = max_over_text(best_CxF)
    is_best_CxF = best_CxF == _take(best_NxF, texts.text_of_chunk)
    # A spare text owns no chunk, and its maximum over nothing is the lowest integer.
    return best_NxF, jnp.maximum(max_over_text(jnp.where(is_best_CxF, position_CxF, 0)), 0)


def _take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[indices]` without the checks that would stop the loop from vectorising."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
