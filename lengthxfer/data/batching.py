"""From examples to batches of very few shapes, one shard for each device."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import jax
import numpy as np
from flax import struct

from lengthxfer.data.documents import SPARE, Document, Documents, Shard, Sizes
from lengthxfer.data.layouts import Array, Layout


@dataclasses.dataclass(frozen=True)
class Examples:
    """The documents of one batch, with a label for each document or for each segment."""

    documents: Sequence[Document]
    labels: np.ndarray
    labels_on_segments: bool = False


@struct.dataclass
class Batch:
    """On the host, every array has one more leading axis, for the devices."""

    documents: Documents
    labels: Array  # [D] or [S], whichever is labelled; SPARE in spare rows.


@dataclasses.dataclass(frozen=True)
class Batcher:
    """Lays batches out at one usual size, so that a step is compiled once.

    A batch's shape depends on nothing but that batch and the usual size. Rounding errors
    depend on shapes, so this is what lets a resumed run repeat an unbroken one exactly.
    """

    layout: Layout
    shards: int
    usual: Sizes = dataclasses.field(default_factory=Counter)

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
        return stacked

    def batch(self, examples: Examples) -> Batch:
        documents = self.documents(examples.documents)
        on_segments = examples.labels_on_segments
        positions = documents.segment_positions if on_segments else documents.document_positions
        labels = np.where(positions == SPARE, SPARE, examples.labels[positions])
        return Batch(documents, labels.astype(np.int32))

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
