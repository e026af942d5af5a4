"""The loss terms that methods share. Padding rows count for nothing.

Shapes: N rows (documents or segments), C classes.
"""

from typing import Literal

import jax
import jax.numpy as jnp
import optax

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.evaluation.predictions import PREDICTION
from lengthxfer.models.layers import Outputs
from lengthxfer.training.stages import Mean, Term

Level = Literal["document", "segment"]


def cross_entropy(head: str = PREDICTION, level: Level = "document") -> Term:
    """Returns the cross-entropy of the model's prediction, or of one of its heads.

        L = mean_n -w[y_n] log softmax(logits_n)[y_n]

    The logits are [N, C], at the level that has the labels y. The class weights w default to 1.
    """

    def term(outputs: Outputs, batch: Batch) -> Mean:
        return mean_cross_entropy(logits_of(outputs, head, level), batch.labels, batch.weights)

    return term


def logits_of(outputs: Outputs, head: str, level: Level) -> jax.Array:
    if level == "segment":
        return outputs.segment_logits[head]
    return outputs.logits if head == PREDICTION else outputs.document_logits[head]


def mean_cross_entropy(
    logits: jax.Array, labels: jax.Array, weights: jax.Array | None = None
) -> Mean:
    """Averages the cross-entropy of logits [..., C] over the labels [...] that are no padding."""
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return masked_mean(losses if weights is None else losses * weights, labels != PADDING_ROW)


def masked_mean(values: jax.Array, mask: jax.Array) -> Mean:
    """Averages the values where the mask is true."""
    return Mean(jnp.where(mask, values, 0).sum(), mask.sum())
