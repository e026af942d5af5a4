"""BERT's pretraining objective: guess the masked tokens, and whether a pair belongs together."""

import jax
import jax.numpy as jnp

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.documents import SPARE
from lengthxfer.models.bert_heads import PretrainingOutputs
from lengthxfer.training.losses import masked_mean, mean_cross_entropy
from lengthxfer.training.stages import Mean, Stage


def masked_lm(outputs: PretrainingOutputs, batch: Batch) -> Mean:
    return mean_cross_entropy(outputs.token_logits, batch.labels["tokens"])


def next_sentence(outputs: PretrainingOutputs, batch: Batch) -> Mean:
    return mean_cross_entropy(outputs.is_random_logits, batch.labels["is_random"])


PRETRAINING = Stage("pretrain", {"train_mlm": masked_lm, "train_next_sentence": next_sentence})


def held_out_means(
    outputs: PretrainingOutputs, batch: Batch, log_frequencies_V: jax.Array, mask_id: int
) -> dict[str, Mean]:
    """The model's losses, beside those of guessing by frequency alone.

    A tenth of the guessed tokens are in plain view, so a model can beat the unigram loss
    by copying. On the [MASK] tokens it has only the context to go by.
    """
    tokens_BxM, is_random_B = batch.labels["tokens"], batch.labels["is_random"]
    shown_BxM = jnp.take_along_axis(batch.inputs.ids, batch.inputs.predict_at, axis=1)
    means = {}
    for suffix, labels in (
        ("", tokens_BxM),
        ("_at_mask", jnp.where(shown_BxM == mask_id, tokens_BxM, SPARE)),
    ):
        means[f"mlm_loss{suffix}"] = mean_cross_entropy(outputs.token_logits, labels)
        means[f"unigram_loss{suffix}"] = masked_mean(-log_frequencies_V[labels], labels != SPARE)
    is_right_B = outputs.is_random_logits.argmax(axis=1) == is_random_B
    return means | {"next_sentence_accuracy": masked_mean(is_right_B, is_random_B != SPARE)}
