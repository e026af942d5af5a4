"""The document models' input: documents of token ids, each both whole and as its segments.

Very long documents are first cut into parts, so that no batch grows with the longest text.

A layout puts texts of many lengths into arrays of fixed shape. It first measures what they need, as
a counter of sizes, and then arranges them in arrays of at least those sizes. The rest is padding.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from typing import Self

import numpy as np
from flax import struct

from lengthxfer.batching.batches import PAD, PADDING_ROW, Array

CHUNK = 4  # Packed positions per chunk. XLA vectorises an argmax over 4, but not over 8.
Document = Sequence[Sequence[int] | np.ndarray]  # The token ids of each segment.
# The dimensions of a batch: how many rows of each length each of its groups of texts has.
Sizes = Counter[tuple[str, int]]
SHORTEST_PADDED_SEGMENT = 16
LONGEST_PART = 8192  # In tokens and padding: about 5,000 words.


@struct.dataclass
class BucketedTexts:
    """Each text is a row, padded at its end, in the bucket of texts of similar length."""

    buckets: tuple[Array, ...]  # Token ids [rows, length], one array per length.
    rows: Array  # [N]: where each text stands in the buckets' rows, taken in order.


@struct.dataclass
class PackedTexts:
    """Texts end to end. Each starts on a chunk and is followed by `gap` pads or more."""

    ids: Array  # [chunks * CHUNK]
    text_of_chunk: Array  # [chunks], ascending.
    count: int = struct.field(pytree_node=False)
    gap: int = struct.field(pytree_node=False)


Texts = BucketedTexts | PackedTexts


@dataclasses.dataclass(frozen=True)
class Bucketed:
    """Pads texts to powers of two, and groups them by length. It suits every device."""

    narrowest: int = 32

    def measure(self, lengths: np.ndarray) -> Counter[int]:
        """Counts the rows of each bucket length."""
        return Counter(self._bucket_lengths(lengths).tolist())

    def arrange(
        self, ids: np.ndarray, lengths: np.ndarray, count: int, sizes: Counter[int]
    ) -> BucketedTexts:
        """Lays out `count` texts, of which the first have `lengths` and together hold `ids`."""
        bucket_lengths = self._bucket_lengths(lengths)
        # One more row than measured, so that there is an empty one for the padding rows.
        sizes = sizes + Counter([self.narrowest])
        rows = np.full(count, sizes[self.narrowest] - 1, np.int32)
        buckets: list[np.ndarray] = []
        for bucket_length, size in sorted(sizes.items()):
            is_member = bucket_lengths == bucket_length
            members = np.flatnonzero(is_member)
            rows[members] = sum(map(len, buckets)) + np.arange(len(members))
            bucket = np.full((size, bucket_length), PAD, np.int32)
            holds_token = np.arange(bucket_length) < lengths[members, None]
            bucket[: len(members)][holds_token] = ids[np.repeat(is_member, lengths)]
            buckets.append(bucket)
        return BucketedTexts(tuple(buckets), rows)

    def _bucket_lengths(self, lengths: np.ndarray) -> np.ndarray:
        return 2 ** np.ceil(np.log2(np.maximum(lengths, self.narrowest))).astype(int)


@dataclasses.dataclass(frozen=True)
class Packed:
    """Puts texts end to end, for the CPU's convolution with filters up to `gap + 1` wide."""

    gap: int

    def measure(self, lengths: np.ndarray) -> Counter[int]:
        """Counts the chunks, under their length."""
        return Counter({CHUNK: max(1, int(self._chunks(lengths).sum()))})

    def arrange(
        self, ids: np.ndarray, lengths: np.ndarray, count: int, sizes: Counter[int]
    ) -> PackedTexts:
        """Lays out `count` texts, of which the first have `lengths` and together hold `ids`."""
        chunks = self._chunks(lengths)
        pads = chunks * CHUNK - lengths
        packed = np.full(sizes[CHUNK] * CHUNK, PAD, np.int32)
        packed[np.arange(len(ids)) + np.repeat(np.cumsum(pads) - pads, lengths)] = ids
        # Unused chunks hold only padding, so they can't change the text that they are given to.
        text_of_chunk = np.full(sizes[CHUNK], count - 1, np.int32)
        text_of_chunk[: chunks.sum()] = np.repeat(np.arange(len(lengths)), chunks)
        return PackedTexts(packed, text_of_chunk, count, self.gap)

    def _chunks(self, lengths: np.ndarray) -> np.ndarray:
        return -(-(lengths + self.gap) // CHUNK)


Layout = Bucketed | Packed


@struct.dataclass
class Documents:
    """D documents with S segments in all. Build one with `batch_documents`.

    Pass `whole` and `segments` to an encoder, and the two indices to `RowDropout`. How they are
    laid out is internal.
    """

    token_ids: Array  # [U]: the distinct tokens, PAD first. The texts hold indices into it.
    whole: Texts  # D texts.
    segments: Texts  # S texts.
    document_of_segment: Array  # [S]
    # Each row's index in the batch before it is shared among devices, or PADDING_ROW.
    document_index: Array  # [D]
    segment_index: Array  # [S]
    vectors: Array = None  # [U, E]: for a model without an embedding, one for each token.
    features: Array = None  # [D, F]: fixed ones, which a CNN reads beside its own encoding.

    def count_tokens(self) -> Array:
        texts = self.segments
        arrays = texts.buckets if isinstance(texts, BucketedTexts) else [texts.ids]
        return sum((ids != PAD).sum() for ids in arrays)


@dataclasses.dataclass(frozen=True)
class Shard:
    """One device's documents in flat arrays, ready to be measured and laid out."""

    token_ids: np.ndarray  # [U]
    indices: np.ndarray  # Every token in order, as an index into `token_ids`.
    segment_lengths: np.ndarray
    document_lengths: np.ndarray
    document_of_segment: np.ndarray
    document_index: np.ndarray
    segment_index: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[Document], index: int = 0, shards: int = 1) -> Self:
        """Takes every `shards`-th document, starting from `index`."""
        everything = np.arange(len(documents))
        segment_counts = np.array([len(document) for document in documents], int)
        segments = [segment for document in documents[index::shards] for segment in document]
        segment_lengths = np.array([len(segment) for segment in segments], int)
        tokens = np.concatenate([[PAD], *segments]).astype(np.int32)
        token_ids, indices = np.unique(tokens, return_inverse=True)
        own = everything[index::shards]
        document_of_segment = np.repeat(np.arange(len(own)), segment_counts[own])
        document_lengths = np.bincount(document_of_segment, segment_lengths, len(own))
        return cls(
            token_ids=token_ids,
            indices=indices[1:],
            segment_lengths=segment_lengths,
            document_lengths=document_lengths.astype(int),
            document_of_segment=document_of_segment,
            document_index=own,
            segment_index=np.flatnonzero(np.repeat(everything % shards == index, segment_counts)),
        )

    def measure(self, layout: Layout) -> Sizes:
        sizes = Counter({("tokens", 1): len(self.token_ids)})
        for group, lengths in ("whole", self.document_lengths), ("segments", self.segment_lengths):
            sizes[f"{group} count", 1] = max(1, len(lengths))
            sizes.update({(group, row): n for row, n in layout.measure(lengths).items()})
        return sizes

    def arrange(self, layout: Layout, sizes: Sizes) -> Documents:
        """Fills arrays of `sizes`, which must cover what `measure` returned."""

        def texts(group: str, lengths: np.ndarray) -> Texts:
            rows = Counter({row: n for (name, row), n in sizes.items() if name == group})
            return layout.arrange(self.indices, lengths, sizes[f"{group} count", 1], rows)

        num_documents, num_segments = sizes["whole count", 1], sizes["segments count", 1]
        return Documents(
            token_ids=_fill(self.token_ids, sizes["tokens", 1], PAD),
            whole=texts("whole", self.document_lengths),
            segments=texts("segments", self.segment_lengths),
            document_of_segment=_fill(self.document_of_segment, num_segments, 0),
            document_index=_fill(self.document_index, num_documents, PADDING_ROW),
            segment_index=_fill(self.segment_index, num_segments, PADDING_ROW),
        )


def batch_documents(documents: Sequence[Document], vectors: np.ndarray | None = None) -> Documents:
    """Turns documents, each a list of segments of token ids, into a model's input.

    Ids start at 1: row 0 of the embedding table stands for padding. For a model whose
    `embedding` is None, the ids pick rows of `vectors`.
    """
    if not documents or any(np.any(np.less(ids, 1)) for each in documents for ids in each):
        raise ValueError("give at least one document, and token ids of 1 or more")
    shard = Shard.of(documents)
    return with_vectors(shard.arrange(Bucketed(), shard.measure(Bucketed())), vectors)


def with_vectors(documents: Documents, table: np.ndarray | None) -> Documents:
    if table is None:
        return documents
    vectors = np.where((documents.token_ids != PAD)[..., None], table[documents.token_ids], 0)
    return dataclasses.replace(documents, vectors=vectors)


def with_features(documents: Documents, features_NxF: np.ndarray | None) -> Documents:
    if features_NxF is None:
        return documents
    return dataclasses.replace(documents, features=features_NxF[documents.document_index])


def token_counts(documents: Sequence[Document]) -> np.ndarray:
    return np.array([sum(map(len, document)) for document in documents])


def _fill(values: np.ndarray, size: int, filler: int) -> np.ndarray:
    filled = np.full(size, filler, np.int32)
    filled[: len(values)] = values
    return filled


def padded_length(segment: Sized) -> int:
    """Returns the tokens that a segment takes up when packed, with the padding after it."""
    return max(len(segment) + 8, SHORTEST_PADDED_SEGMENT)


def into_parts(documents: Sequence[Document]) -> tuple[list[Document], np.ndarray]:
    """Returns runs of whole segments, and the document of each. Most documents are one part."""
    parts: list[Document] = []
    document_of_part = []
    for index, document in enumerate(documents):
        lengths = list(map(padded_length, document))
        count = max(1, -(-sum(lengths) // LONGEST_PART))
        # Even parts: a last one of a sentence or two would be judged on too little.
        capacity = min(LONGEST_PART, sum(lengths) // count + max(lengths, default=0))
        for run in fill_in_order(lengths, capacity):
            parts.append(document[run])
            document_of_part.append(index)
    return parts, np.array(document_of_part, int)


def fill_in_order(sizes: Sequence[int], capacity: int) -> Iterator[slice]:
    """Yields runs of items that add up to `capacity` at most. A larger item stands alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size > capacity:
            yield slice(start, index)
            start, total = index, 0
        total += size
    yield slice(start, len(sizes))
