"""From examples to batches of very few shapes, one shard for each device."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np
from flax import struct

from lengthxfer.batching.documents import (
    SPARE,
    Document,
    Documents,
    Shard,
    Sizes,
    token_counts,
    with_features,
    with_vectors,
)
from lengthxfer.batching.layouts import Array, Bucketed, Layout, Packed

# In prediction. Packed texts share the work on each distinct token, so more of them are cheaper.
_TOKENS_PER_SHARD = {Bucketed: 30_000, Packed: 200_000}


@dataclasses.dataclass(frozen=True)
class Examples:
    """The documents of one batch, with a label for each document or for each segment."""

    documents: Sequence[Document]
    labels: np.ndarray
    labels_on_segments: bool = False
    features: np.ndarray | None = None  # A row for each document.


class Batch(struct.PyTreeNode):
    """On the host, every array has one more leading axis, for the shards."""

    inputs: Any  # What the model takes.
    labels: Array  # Of documents or of segments, whichever has them; SPARE in spare rows.
    weights: Array = None  # Of each label in the loss; None is 1.

    def weighted(self, class_weights: np.ndarray | None) -> Self:
        return self if class_weights is None else self.replace(weights=class_weights[self.labels])


@dataclasses.dataclass(frozen=True)
class PredictionBatches:
    """Texts laid out once, to be predicted many times."""

    inputs: Sequence[Any]
    rows: np.ndarray  # For each text, its row among the rows of all batches.

    @classmethod
    def of(
        cls, inputs: Sequence[Any], hands: Sequence[np.ndarray], positions: Sequence[Array]
    ) -> Self:
        """Each batch holds the texts of one hand; a row's position is its place in the hand."""
        count = sum(map(len, hands))
        text_of_row = [
            np.where(each == SPARE, count, hand[each]).ravel()
            for hand, each in zip(hands, positions, strict=True)
        ]
        return cls(inputs, np.argsort(np.concatenate(text_of_row))[:count])


@dataclasses.dataclass(frozen=True)
class Batcher:
    """Lays batches out at one usual size, so that a step is compiled once.

    A batch's shape depends on nothing but that batch and the usual size. Rounding errors
    depend on shapes, so this is what lets a resumed run repeat an unbroken one exactly.
    """

    layout: Layout
    shards: int
    usual: Sizes = dataclasses.field(default_factory=Counter)
    vectors: np.ndarray | None = None  # By token id, where batches carry their own.

    def sized_for(self, samples: Iterable[Sequence[Document]], steps_per_doubling: int) -> Self:
        """A batcher with room for each of `samples`, rounded up to a ladder of sizes."""
        needed = self._measure(shard for each in samples for shard in self._split(each))
        usual = Counter({key: _round_up(n, steps_per_doubling) for key, n in needed.items()})
        return dataclasses.replace(self, usual=usual)

    def documents(self, documents: Sequence[Document]) -> Documents:
        shards = self._split(documents)
        needed, sizes = self._measure(shards), self.usual
        while not needed <= sizes:
            # Growing every size together keeps the rare large batches to a shape or two.
            sizes = Counter({key: sizes[key] * 5 // 4 + 1 for key in sizes | needed})
        arranged = [shard.arrange(self.layout, sizes) for shard in shards]
        stacked: Documents = jax.tree.map(lambda *arrays: np.stack(arrays), *arranged)
        return with_vectors(stacked, self.vectors)

    def batch(self, examples: Examples) -> Batch:
        documents = with_features(self.documents(examples.documents), examples.features)
        on_segments = examples.labels_on_segments
        positions = documents.segment_positions if on_segments else documents.document_positions
        labels = np.where(positions == SPARE, SPARE, examples.labels[positions])
        return Batch(documents, labels.astype(np.int32))

    def for_prediction(
        self, documents: Sequence[Document], features: np.ndarray | None = None
    ) -> PredictionBatches:
        lengths = token_counts(documents)
        capacity = _TOKENS_PER_SHARD[type(self.layout)] * self.shards
        count = int(np.clip(-(-lengths.sum() // capacity), 1, len(lengths)))
        # Dealt out in order of length, the batches come out alike and share one shape.
        hands = [np.argsort(lengths, kind="stable")[start::count] for start in range(count)]
        groups = [[documents[i] for i in hand] for hand in hands]
        inputs = list(map(self.sized_for(groups, steps_per_doubling=4).documents, groups))
        if features is not None:
            inputs = list(map(with_features, inputs, (features[hand] for hand in hands)))
        return PredictionBatches.of(inputs, hands, [each.document_positions for each in inputs])

    def _split(self, documents: Sequence[Document]) -> list[Shard]:
        return [Shard.of(documents, index, self.shards) for index in range(self.shards)]

    def _measure(self, shards: Iterable[Shard]) -> Sizes:
        needed: Sizes = Counter()
        for shard in shards:
            needed |= shard.measure(self.layout)
        return needed


def _round_up(size: int, steps_per_doubling: int) -> int:
    step = max(1, (1 << size.bit_length() - 1) // steps_per_doubling)
    return -(-size // step) * step
