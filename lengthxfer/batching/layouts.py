"""Two ways to lay texts of many lengths out in arrays of fixed shape.

A layout first measures what some texts need, as a counter of sizes, and then arranges
them in arrays of at least those sizes. The rest of an array is padding.
"""

import dataclasses
from collections import Counter

import numpy as np
from flax import struct

from lengthxfer.batching.batches import PAD, Array

CHUNK = 4  # Packed positions per chunk. XLA vectorises an argmax over 4, but not over 8.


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
