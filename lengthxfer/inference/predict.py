"""Running a classifier over batches of texts, for validation, scoring and serving alike."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lengthxfer.batching.batches import PADDING_ROW, PredictionBatches
from lengthxfer.evaluation.predictions import PREDICTION, Predictions, softmax
from lengthxfer.training.devices import AXIS, Devices
from lengthxfer.training.stages import Params


def predict(
    module: nn.Module,
    params: Params,
    texts: PredictionBatches,
    devices: Devices,
    *,
    all_heads: bool = False,
) -> Predictions:
    """Predicts each text. One that was cut into parts gets the weighted mean of their logits."""
    forward = _compiled(module, devices, all_heads)
    part_logits, parts, weights, segments = [], [], [], []
    for batch in texts.batches:
        logits, attention = jax.device_get(forward(params, devices.distribute(batch.inputs)))
        is_real = batch.part_of_row != PADDING_ROW
        part_logits.append({head: each[is_real] for head, each in logits.items()})
        parts.append(batch.part_of_row[is_real])
        if attention is not None and batch.segment_of_row is not None:
            is_real = batch.segment_of_row != PADDING_ROW
            weights.append(attention[is_real])
            segments.append(batch.segment_of_row[is_real])

    text_of_part, sizes = texts.text_of_part, texts.weight_of_part
    text_sizes = np.bincount(text_of_part, sizes).astype(int)
    share_of_part = np.maximum(sizes, 1) / np.maximum(text_sizes, 1)[text_of_part]
    first_parts = np.flatnonzero(np.diff(text_of_part, prepend=-1))
    heads = {}
    for head in part_logits[0]:
        logits_PxC = _in_order([each[head] for each in part_logits], parts)
        heads[head] = softmax(np.add.reduceat(share_of_part[:, None] * logits_PxC, first_parts))
    if not weights:
        return Predictions(heads)
    attention_S = _in_order(weights, segments) * np.repeat(share_of_part, sizes)
    return Predictions(heads, np.split(attention_S, np.cumsum(text_sizes)[:-1]))


@functools.lru_cache(maxsize=8)  # The folds of a run, and its saved model, have equal modules.
def _compiled(module: nn.Module, devices: Devices, all_heads: bool) -> Callable[..., Any]:
    def forward(params: Params, shards: Any) -> Any:
        def one_shard(inputs: Any) -> Any:
            outputs: Any = module.apply({"params": params}, inputs)
            logits = (outputs.document_logits if all_heads else {}) | {PREDICTION: outputs.logits}
            attention_matters = not getattr(module, "answer_by_segments", False)
            return logits, outputs.attention if attention_matters else None

        return jax.lax.all_gather(jax.lax.map(one_shard, shards), AXIS, tiled=True)

    compiled: Callable[..., Any] = devices.compile(devices.on_each(forward), donate=False)
    return compiled


def _in_order(values: list[np.ndarray], indices: list[np.ndarray]) -> np.ndarray:
    return np.asarray(np.concatenate(values)[np.argsort(np.concatenate(indices))])
