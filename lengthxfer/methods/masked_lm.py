"""BERT's pretraining objective (Devlin et al., 2019, section 3.1), and its held-out scores.

    L = mean_m -log p(token_m | the masked row) + mean_b -log p(is_random_b | the row)

Shapes: B rows, M predicted tokens in each, V tokens in the vocabulary.
"""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.models.bert_heads import PretrainingOutputs
from lengthxfer.training.devices import Devices
from lengthxfer.training.losses import masked_mean, mean_cross_entropy
from lengthxfer.training.progress import LOSS
from lengthxfer.training.stages import Mean, Params, Stage
from lengthxfer.training.step import held_out_averages


def masked_lm(outputs: PretrainingOutputs, batch: Batch) -> Mean:
    """The cross-entropy of the logits [B, M, V] against the tokens that were masked."""
    tokens_BxM = batch.labels["tokens"]
    return masked_mean(outputs.token_losses(tokens_BxM), tokens_BxM != PADDING_ROW)


def next_sentence(outputs: PretrainingOutputs, batch: Batch) -> Mean:
    """The cross-entropy of the logits [B, 2] against whether each second text is a random one."""
    return mean_cross_entropy(outputs.is_random_logits, batch.labels["is_random"])


PRETRAINING = Stage("pretrain", {"train_mlm": masked_lm, "train_next_sentence": next_sentence})
MASKED_LM_ALONE = Stage("pretrain", {"train_mlm": masked_lm})


def held_out_means(
    outputs: PretrainingOutputs, batch: Batch, log_frequencies_V: jax.Array, mask_id: int
) -> dict[str, Mean]:
    """Returns the model's losses, beside those of the unigram model.

    A tenth of the predicted tokens are in plain view, so a model can beat the unigram loss
    by copying. On the [MASK] tokens it has only the context to go by.
    """
    tokens_BxM, is_random_B = batch.labels["tokens"], batch.labels["is_random"]
    shown_BxM = jnp.take_along_axis(batch.inputs.ids, batch.inputs.predict_at, axis=1)
    losses = {"mlm": outputs.token_losses(tokens_BxM), "unigram": -log_frequencies_V[tokens_BxM]}
    is_real_BxM = tokens_BxM != PADDING_ROW
    means = {
        f"{name}_loss{suffix}": masked_mean(losses_BxM, mask_BxM)
        for suffix, mask_BxM in [
            ("", is_real_BxM),
            ("_at_mask", is_real_BxM & (shown_BxM == mask_id)),
        ]
        for name, losses_BxM in losses.items()
    }
    if outputs.is_random_logits is None:
        return means
    is_right_B = outputs.is_random_logits.argmax(axis=1) == is_random_B
    return means | {"next_sentence_accuracy": masked_mean(is_right_B, is_random_B != PADDING_ROW)}


def held_out_scorer(
    model: nn.Module,
    batches: Sequence[Batch],
    log_frequencies_V: np.ndarray,
    mask_id: int,
    devices: Devices,
) -> Callable[[Params, str], dict[str, float]]:
    """Returns a function that averages `held_out_means` over the batches."""

    def means(params: Params, shard: Batch) -> dict[str, Mean]:
        outputs: Any = model.apply({"params": params}, shard.inputs)
        return held_out_means(outputs, shard, jnp.asarray(log_frequencies_V), mask_id)

    average = held_out_averages(means, batches, devices)

    def score(params: Params, head: str) -> dict[str, float]:
        scores = average(params)
        return scores | {LOSS: scores["mlm_loss"]}

    return score
