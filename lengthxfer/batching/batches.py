"""The batches that training and prediction take, whatever the model."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from flax import struct

PAD = 0  # The token id of padding. Its vector is zero.
PADDING_ROW = -1  # The index, and the label, of a row that only fills up a fixed shape.

Array = Any  # NumPy on the host, JAX on the device.


class Batch(struct.PyTreeNode):
    """The inputs and labels of one training step.

    On the host, every array has one more leading axis, with a shard for each device.
    """

    inputs: Any  # What the model takes.
    labels: Array  # Of documents or of segments, whichever has them.
    weights: Array = None  # Of each label in the loss; None is 1.

    def tokens(self) -> Array:
        """Counts the tokens, without padding."""
        return self.inputs.count_tokens() if hasattr(self.inputs, "count_tokens") else 0

    def weighted(self, class_weights: np.ndarray | None) -> Self:
        return self if class_weights is None else self.replace(weights=class_weights[self.labels])


class PredictionBatch(NamedTuple):
    """A model's inputs, and where each row of its outputs belongs."""

    inputs: Any
    part_of_row: np.ndarray  # [shards, rows]: an index among all parts, or PADDING_ROW.
    segment_of_row: np.ndarray | None = None  # Likewise, for outputs with a row per segment.


@dataclasses.dataclass(frozen=True)
class PredictionBatches:
    """Texts in batches. A text that is too long for one pass is cut into parts.

    Attributes:
        batches: Made as they are needed, to keep memory flat, unless they are `kept_in_memory`.
        text_of_part: [parts], ascending.
        weight_of_part: [parts], in its text's prediction. For documents, its number of segments.
    """

    batches: Iterable[PredictionBatch]
    text_of_part: np.ndarray
    weight_of_part: np.ndarray

    def kept_in_memory(self) -> Self:
        return dataclasses.replace(self, batches=list(self.batches))

    def encoded(self, encode: Callable[[Any], Array]) -> np.ndarray:
        """Returns float32 [parts, H], where `encode` gives [rows, H] of a batch's only shard."""
        encodings, parts = [], []
        for inputs, (part_of_row,), _ in self.batches:
            is_real = part_of_row != PADDING_ROW
            rows = encode(jax.tree.map(lambda shards: shards[0], inputs))
            encodings.append(np.asarray(rows, np.float32)[is_real])
            parts.append(part_of_row[is_real])
        return np.asarray(np.concatenate(encodings)[np.argsort(np.concatenate(parts))])


class FoldBatches(NamedTuple):
    """What one training reads."""

    training: Callable[[int, int], Batch]  # A pure function of the stage, and the step within it.
    steps_per_epoch: int
    validation: PredictionBatches


def among_all(index_in_batch: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Turns rows' indices within a batch into those of its `members`. Padding stays padding."""
    return np.append(members, [PADDING_ROW])[index_in_batch]  # Padding is -1: the appended one.


def round_up(size: int, steps_per_doubling: int) -> int:
    """Rounds to one of a few sizes between two powers of two, so that few shapes compile."""
    power_of_two = 2 ** (size.bit_length() - 1)
    step = max(1, power_of_two // steps_per_doubling)
    return -(-size // step) * step
