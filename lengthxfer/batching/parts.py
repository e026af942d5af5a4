"""Cutting very long documents into parts, so that no batch grows with the longest text."""

from collections.abc import Iterator, Sequence, Sized

import numpy as np

from lengthxfer.batching.documents import Document

LEAST_ROOM = 16
PART_ROOM = 8192  # About 5,000 words.


def room(segment: Sized) -> int:
    """The positions that a segment takes up when packed, with the pads after it."""
    return max(len(segment) + 8, LEAST_ROOM)


def into_parts(documents: Sequence[Document]) -> tuple[list[Document], np.ndarray]:
    """Runs of whole segments, and the document that each is from. Most documents are one part."""
    parts: list[Document] = []
    owners = []
    for index, document in enumerate(documents):
        rooms = list(map(room, document))
        count = -(-sum(rooms) // PART_ROOM)
        # Even parts: a last one of a sentence or two would be judged on too little.
        even = min(PART_ROOM, sum(rooms) // max(count, 1) + max(rooms, default=0))
        for run in fill_in_order(rooms, even):
            parts.append(document[run])
            owners.append(index)
    return parts, np.array(owners, int)


def fill_in_order(sizes: Sequence[int], capacity: int) -> Iterator[slice]:
    """Runs of items that add up to `capacity` at most. A larger item stands alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size > capacity:
            yield slice(start, index)
            start, total = index, 0
        total += size
    yield slice(start, len(sizes))
