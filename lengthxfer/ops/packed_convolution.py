"""The function of `convolution.py`, computed the way that is fast on a CPU.

A window's score is the sum, over its offsets k, of (vector of the token at k) @ kernel[k].
So each distinct token is multiplied by the kernel once, and windows only add rows up.
A maximum passes gradient to a single window: the winners are found without gradient,
and only their rows take part in the derivative.

Shapes as in `convolution.py`, with P packed positions in C chunks of I.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from einops import rearrange

from lengthxfer.batching.batches import PAD
from lengthxfer.batching.documents import CHUNK, PackedTexts
from lengthxfer.ops.convolution import sliding_windows
from lengthxfer.ops.products import matmul


def best_window_scores(
    vectors_UxE: jax.Array, kernel_WxExF: jax.Array, groups: Sequence[PackedTexts]
) -> list[jax.Array]:
    """Each filter's highest score on each text, as one [N, F] array per group of texts."""
    projected_UWxF = _project(vectors_UxE, kernel_WxExF)
    return [_best_scores(len(kernel_WxExF), projected_UWxF, texts) for texts in groups]


@jax.custom_vjp
def best_window_scores_of_frozen(
    vectors_UxE: jax.Array, kernel_WxExF: jax.Array, groups: Sequence[PackedTexts]
) -> list[jax.Array]:
    """The same scores, with a gradient for the kernel alone, which then needs no matrix product."""
    return best_window_scores(vectors_UxE, kernel_WxExF, groups)


def _scores_and_winners(
    vectors_UxE: jax.Array, kernel_WxExF: jax.Array, groups: Sequence[PackedTexts]
) -> tuple[list[jax.Array], Any]:
    width, projected_UWxF = len(kernel_WxExF), _project(vectors_UxE, kernel_WxExF)
    found = [_best_windows(width, projected_UWxF, texts) for texts in groups]
    # A text without tokens has no winner, and gets the zero vector of padding.
    ids = [jnp.where(jnp.isfinite(best), rows // width, PAD) for best, rows in found]
    ids_NxWxF = jnp.concatenate(ids, axis=1).swapaxes(0, 1)
    return [best for best, _ in found], (vectors_UxE, kernel_WxExF, ids_NxWxF)


def _kernel_gradient(residuals: Any, cotangents: Sequence[jax.Array]) -> tuple[Any, ...]:
    """Adds up the winning windows' vectors, a text at a time so that the sums stay in cache."""
    vectors_UxE, kernel_WxExF, ids_NxWxF = residuals

    def add(total_WxFxE: jax.Array, text: Any) -> tuple[jax.Array, None]:
        ids_WxF, cotangent_F = text
        return total_WxFxE + _take(vectors_UxE, ids_WxF) * cotangent_F[:, None], None

    zeros_WxFxE = jnp.zeros_like(kernel_WxExF, jnp.float32).swapaxes(1, 2)
    total_WxFxE, _ = jax.lax.scan(add, zeros_WxFxE, (ids_NxWxF, jnp.concatenate(cotangents)))
    return None, total_WxFxE.swapaxes(1, 2).astype(kernel_WxExF.dtype), None


best_window_scores_of_frozen.defvjp(_scores_and_winners, _kernel_gradient)


def _project(vectors_UxE: jax.Array, kernel_WxExF: jax.Array) -> jax.Array:
    """Returns [U * W, F]: what each token adds to a window's scores, at each offset."""
    kernel_ExWF = rearrange(kernel_WxExF, "w e f -> e (w f)")
    projected_UxWF = matmul(vectors_UxE.astype(kernel_ExWF.dtype), kernel_ExWF)
    return projected_UxWF.reshape(-1, kernel_WxExF.shape[2])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _best_scores(width: int, projected_UWxF: jax.Array, texts: PackedTexts) -> jax.Array:
    """Returns the best scores [N, F]. Without a gradient, the winning windows are not needed."""
    rows_WxP, covers_token_P = _windows(width, texts)
    scores_IxCxF = (
        _window_scores(projected_UWxF, rows_WxP[:, place::CHUNK], covers_token_P[place::CHUNK])
        for place in range(CHUNK)
    )
    # Unlike a reduction, this fuses with the sums, so the scores never go to memory.
    return _max_over_text(functools.reduce(jnp.maximum, scores_IxCxF), texts)


@_best_scores.defjvp
def _best_scores_and_tangents(width: int, primals: Any, tangents: Any) -> tuple[Any, Any]:
    (projected_UWxF, texts), (tangent_UWxF, _) = primals, tangents
    best_NxF, rows_WxNxF = _best_windows(width, projected_UWxF, texts)
    filters = projected_UWxF.shape[1]
    cells_WxNxF = rows_WxNxF * filters + jnp.arange(filters)
    tangent_NxF = _take(tangent_UWxF.ravel(), cells_WxNxF).sum(axis=0)
    return best_NxF, jnp.where(jnp.isfinite(best_NxF), tangent_NxF, 0)


def _best_windows(
    width: int, projected_UWxF: jax.Array, texts: PackedTexts
) -> tuple[jax.Array, jax.Array]:
    """Returns the best scores [N, F], and the rows [W, N, F] of the projection behind them."""
    rows_WxP, covers_token_P = _windows(width, texts)
    scores_PxF = _window_scores(projected_UWxF, rows_WxP, covers_token_P)
    scores_CxIxF = rearrange(scores_PxF, "(c i) f -> c i f", i=CHUNK)
    best_NxF, winners_NxF = _find_winners(scores_CxIxF, texts)
    return best_NxF, jax.vmap(_take, (0, None))(rows_WxP, winners_NxF)


def _windows(width: int, texts: PackedTexts) -> tuple[jax.Array, jax.Array]:
    """The rows [W, P] of the projection that each window adds up, and whether it is real [P]."""
    if texts.gap < width - 1:
        raise ValueError(f"filters of width {width} would reach across a gap of {texts.gap}")
    # Window p ends at position p, so all the windows of a text lie in its own chunks.
    ids_WxP = sliding_windows(jnp.pad(texts.ids, (width - 1, 0), constant_values=PAD), width)
    rows_WxP = ids_WxP * width + jnp.arange(width)[:, None]
    covers_token_P = (ids_WxP != PAD).any(axis=0)
    # Without the barrier, XLA works the rows out again for each of the filters.
    return jax.lax.optimization_barrier((rows_WxP, covers_token_P))


def _window_scores(
    projected_UWxF: jax.Array, rows_WxP: jax.Array, covers_token_P: jax.Array
) -> jax.Array:
    scores_PxF = sum(_take(projected_UWxF, rows_P) for rows_P in rows_WxP)
    return jnp.where(covers_token_P[:, None], scores_PxF, -jnp.inf)


def _find_winners(scores_CxIxF: jax.Array, texts: PackedTexts) -> tuple[jax.Array, jax.Array]:
    """The best score [N, F] of each text and filter, and the position where it stands."""
    best_CxF = scores_CxIxF.max(axis=1)
    position_CxF = scores_CxIxF.argmax(axis=1) + CHUNK * jnp.arange(len(best_CxF))[:, None]
    best_NxF = _max_over_text(best_CxF, texts)
    is_best_CxF = best_CxF == _take(best_NxF, texts.text_of_chunk)
    # A padding row has no chunk, and its maximum over nothing is the lowest integer.
    return best_NxF, jnp.maximum(_max_over_text(jnp.where(is_best_CxF, position_CxF, 0), texts), 0)


def _max_over_text(values_CxF: jax.Array, texts: PackedTexts) -> jax.Array:
    return jax.ops.segment_max(
        values_CxF, texts.text_of_chunk, texts.count, indices_are_sorted=True
    )


def _take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[indices]` without the checks that would stop the loop from vectorising."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
