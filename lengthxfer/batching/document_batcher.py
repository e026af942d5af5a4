"""From documents of token ids to batches of very few shapes, with a shard for each device."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import jax
import numpy as np

from lengthxfer.batching.batches import (
    Batch,
    PredictionBatch,
    PredictionBatches,
    among_all,
    round_up,
)
from lengthxfer.batching.documents import (
    CHUNK,
    SHORTEST_PADDED_SEGMENT,
    Document,
    Documents,
    Layout,
    Packed,
    Shard,
    Sizes,
    fill_in_order,
    into_parts,
    padded_length,
    with_features,
    with_vectors,
)

# The standard shapes of packed prediction: the distinct tokens in a batch, by all its tokens.
_DISTINCT_TOKENS = {512: 512, 4096: 4096, 32768: 8192, 262144: 16384}
_FEW_TOKENS, _USUAL_TOKENS, _MAX_TOKENS = 4096, 32768, 262144


@dataclasses.dataclass(frozen=True)
class Examples:
    """The documents of one batch, with a label for each document or for each segment."""

    documents: Sequence[Document]
    labels: np.ndarray
    labels_on_segments: bool = False
    features: np.ndarray | None = None  # A row for each document.


@dataclasses.dataclass(frozen=True)
class _OnDemand:
    """Like `map`, but it can be run through many times."""

    batch: Callable[[slice], PredictionBatch]
    runs: Sequence[slice]

    def __iter__(self) -> Iterator[PredictionBatch]:
        return map(self.batch, self.runs)


@dataclasses.dataclass(frozen=True)
class DocumentBatcher:
    """Pads batches to one usual size, so that a step is compiled once.

    A batch's shape depends on nothing but that batch and the usual size. Rounding errors
    depend on shapes, so this is what lets a resumed run repeat an unbroken one exactly.
    """

    layout: Layout
    shards: int
    usual: Sizes = dataclasses.field(default_factory=Counter)
    vectors: np.ndarray | None = None  # By token id, for a model without an embedding.

    def sized_for(self, samples: Iterable[Sequence[Document]], steps_per_doubling: int) -> Self:
        """Returns a batcher whose usual size holds each sample, rounded up to a ladder of sizes."""
        needed = self._measure(shard for each in samples for shard in self._split(each))
        usual = Counter({key: round_up(n, steps_per_doubling) for key, n in needed.items()})
        return dataclasses.replace(self, usual=usual)

    def documents(self, documents: Sequence[Document]) -> Documents:
        """Lays documents out as a model's input, with a leading axis for the shards."""
        shards = self._split(documents)
        needed, sizes = self._measure(shards), self.usual
        while not needed <= sizes:
            # Growing every size together keeps the rare large batches to a shape or two.
            sizes = Counter({key: sizes[key] * 5 // 4 + 1 for key in sizes | needed})
        arranged = [shard.arrange(self.layout, sizes) for shard in shards]
        stacked: Documents = jax.tree.map(lambda *arrays: np.stack(arrays), *arranged)
        return with_vectors(stacked, self.vectors)

    def for_training(self, examples: Examples) -> Batch:
        documents = with_features(self.documents(examples.documents), examples.features)
        on_segments = examples.labels_on_segments
        index = documents.segment_index if on_segments else documents.document_index
        return Batch(documents, among_all(index, examples.labels).astype(np.int32))

    def for_prediction(
        self,
        documents: Sequence[Document],
        features: np.ndarray | None = None,
        *,
        standard_shapes: bool = False,
    ) -> PredictionBatches:
        """Batches documents of any length, in order.

        The batches are just large enough, unless `standard_shapes` asks for those that other
        calls have compiled already. Only the packed layout has such shapes.
        """
        parts, text_of_part = into_parts(documents)
        lengths = [sum(map(padded_length, part)) for part in parts]
        segment_counts = np.array([len(part) for part in parts])
        first_segments = np.concatenate([[0], np.cumsum(segment_counts)])
        runs = list(self._runs(parts, lengths))
        is_standard = standard_shapes and isinstance(self.layout, Packed)
        fitted = self if is_standard else self.sized_for((parts[run] for run in runs), 2)

        def batch(run: slice) -> PredictionBatch:
            batcher = self._standard(parts[run], sum(lengths[run])) if is_standard else fitted
            inputs = batcher.documents(parts[run])
            if features is not None:
                inputs = with_features(inputs, features[text_of_part[run]])
            segments = np.arange(first_segments[run.start], first_segments[run.stop])
            return PredictionBatch(
                inputs,
                among_all(inputs.document_index, np.arange(run.start, run.stop)),
                among_all(inputs.segment_index, segments),
            )

        return PredictionBatches(_OnDemand(batch, runs), text_of_part, segment_counts)

    def _runs(self, parts: Sequence[Document], lengths: Sequence[int]) -> Iterator[slice]:
        """Yields the parts of each batch.

        The packed convolution does its main work once for each distinct token of a batch, so
        large batches pay, unless they are mostly padding or few of their tokens repeat.
        """
        for large in fill_in_order(lengths, _MAX_TOKENS * self.shards):
            tokens, capacity = sum(lengths[large]), _USUAL_TOKENS
            if isinstance(self.layout, Packed) and tokens > _FEW_TOKENS:
                distinct = _count_distinct(parts[large])
                if 3 * tokens > _MAX_TOKENS and distinct < _DISTINCT_TOKENS[_MAX_TOKENS]:
                    capacity = _MAX_TOKENS
                elif 2 * distinct > tokens:  # As in context. More would only take memory.
                    capacity = _FEW_TOKENS
            for run in fill_in_order(lengths[large], capacity * self.shards):
                yield slice(large.start + run.start, large.start + run.stop)

    def _standard(self, parts: Sequence[Document], needed_tokens: int) -> Self:
        tokens = min((n for n in _DISTINCT_TOKENS if n >= needed_tokens), default=_MAX_TOKENS)
        distinct = _DISTINCT_TOKENS[tokens]
        # In context, every token has a vector of its own.
        is_enough = distinct == tokens or tokens == _MAX_TOKENS or _count_distinct(parts) < distinct
        sizes = Counter({("tokens", 1): distinct if is_enough else tokens})
        for group in "whole", "segments":
            sizes[group, CHUNK] = tokens // CHUNK
            sizes[f"{group} count", 1] = tokens // SHORTEST_PADDED_SEGMENT
        return dataclasses.replace(self, usual=sizes)

    def _split(self, documents: Sequence[Document]) -> list[Shard]:
        return [Shard.of(documents, index, self.shards) for index in range(self.shards)]

    def _measure(self, shards: Iterable[Shard]) -> Sizes:
        needed: Sizes = Counter()
        for shard in shards:
            needed |= shard.measure(self.layout)
        return needed


def _count_distinct(documents: Sequence[Document]) -> int:
    ids = np.concatenate([segment for document in documents for segment in document])
    return int(np.count_nonzero(np.bincount(ids.astype(int))))
