"""Loss terms over a model's named outputs. Spare rows count for nothing."""

from typing import Literal

import jax
import jax.numpy as jnp
import optax

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.documents import SPARE
from lengthxfer.models.outputs import Outputs
from lengthxfer.training.stages import Mean, Term

Level = Literal["document", "segment"]


def cross_entropy(head: str, level: Level = "document") -> Term:
    """The mean of -log p(label) under one head, at the level that has the labels."""

    def term(outputs: Outputs, batch: Batch) -> Mean:
        return mean_cross_entropy(_logits(outputs, level)[head], batch.labels, batch.weights)

    return term


def prediction_regularization(stronger: str, weaker: str, level: Level, weight: float) -> Term:
    """`weight` times the mean of KL(stronger || weaker). The stronger head gets no gradient."""

    def term(outputs: Outputs, batch: Batch) -> Mean:
        logits = _logits(outputs, level)
        target_NxC = jax.nn.log_softmax(jax.lax.stop_gradient(logits[stronger]))
        log_ratio_NxC = target_NxC - jax.nn.log_softmax(logits[weaker])
        divergences_N = (jnp.exp(target_NxC) * log_ratio_NxC).sum(axis=1)
        documents = batch.inputs
        rows_N = documents.segment_positions if level == "segment" else documents.document_positions
        return masked_mean(weight * divergences_N, rows_N != SPARE)

    return term


def _logits(outputs: Outputs, level: Level) -> dict[str, jax.Array]:
    return outputs.segment_logits if level == "segment" else outputs.document_logits


def masked_mean(values: jax.Array, counts: jax.Array) -> Mean:
    return Mean(jnp.where(counts, values, 0).sum(), counts.sum())


def mean_cross_entropy(
    logits: jax.Array, labels: jax.Array, weights: jax.Array | None = None
) -> Mean:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return masked_mean(losses if weights is None else losses * weights, labels != SPARE)
