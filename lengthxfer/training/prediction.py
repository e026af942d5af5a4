"""Class probabilities for many documents."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lengthxfer.data.batching import Batcher
from lengthxfer.data.documents import SPARE, Document, Documents
from lengthxfer.data.sampling import token_counts
from lengthxfer.objectives.stages import ANSWER
from lengthxfer.training.devices import AXIS, Devices
from lengthxfer.training.step import Params

_TOKENS_PER_SHARD = 30_000


@dataclasses.dataclass(frozen=True)
class PredictionBatches:
    """Documents laid out once, in batches of one shape, to be predicted many times."""

    batches: list[Documents]
    order: np.ndarray  # For each document, its row among the rows of all batches.


def prediction_batches(documents: Sequence[Document], batcher: Batcher) -> PredictionBatches:
    lengths = token_counts(documents)
    count = int(np.clip(-(-lengths.sum() // (_TOKENS_PER_SHARD * batcher.shards)), 1, len(lengths)))
    # Dealt out in order of length, the batches come out alike.
    hands = [np.argsort(lengths, kind="stable")[start::count] for start in range(count)]
    groups = [[documents[i] for i in hand] for hand in hands]
    batcher = batcher.sized_for(groups, steps_per_doubling=4)
    batches = [batcher.documents(group) for group in groups]
    document_of_row = np.concatenate(
        [
            np.where(
                batch.document_positions == SPARE, len(lengths), hand[batch.document_positions]
            )
            for hand, batch in zip(hands, batches, strict=True)
        ],
        axis=None,
    )
    return PredictionBatches(batches, np.argsort(document_of_row)[: len(lengths)])


class Predictor:
    def __init__(self, model: nn.Module, devices: Devices) -> None:
        def forward(params: Params, documents: Documents) -> dict[str, jax.Array]:
            outputs: Any = model.apply({"params": params}, documents)
            heads = jax.tree.map(jax.nn.softmax, outputs.document_logits)
            heads[ANSWER] = outputs.probabilities
            gathered: dict[str, jax.Array] = jax.lax.all_gather(heads, AXIS, tiled=True)
            return gathered

        self._forward = devices.compile(forward, donate=False)

    def __call__(self, params: Params, data: PredictionBatches) -> dict[str, np.ndarray]:
        """Probabilities [documents, classes] under each head's name and under `ANSWER`."""
        parts = defaultdict(list)
        for batch in data.batches:
            for name, probabilities in self._forward(params, batch).items():
                parts[name].append(probabilities)
        return {name: np.concatenate(each)[data.order] for name, each in parts.items()}
