"""Cutting very long documents into parts, so that no batch grows with the longest text."""

from collections.abc import Iterator, Sequence, Sized

import numpy as np

from lengthxfer.batching.documents import Document

SHORTEST_PADDED_SEGMENT = 16
LONGEST_PART = 8192  # In tokens and padding: about 5,000 words.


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
