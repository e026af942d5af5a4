"""Packing texts into batches of a few fixed shapes, with little padding."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lengthxfer.batching.batches import round_up
from lengthxfer.batching.sequences import Sequences, batch_sequences

_STEP_WHEN_SHARED, _STEP_WHEN_ALONE = 64, 16  # Between the widths of rows.


class PackedBatch(NamedTuple):
    """The indices of the texts in each row, which may be none, and the rows' width."""

    rows: list[list[int]]
    width: int

    def sequences(self, texts: Sequence[np.ndarray]) -> Sequences:
        rows = [np.concatenate([[], *(texts[i] for i in row)]) for row in self.rows]
        ids = [np.repeat(np.arange(len(x)) + 1, [len(texts[i]) for i in x]) for x in self.rows]
        segment_ids = batch_sequences(ids, self.width).ids
        return batch_sequences(rows, self.width).replace(segment_ids=segment_ids)


def packed_batches(
    lengths: Sequence[int], tokens: int, widest: int, shares_rows: bool
) -> Iterator[PackedBatch]:
    """Yields batches of up to `tokens` positions, or of one row, which hold each text once.

    The longest text that is left opens a row. If texts may share it, the longest that fit follow.
    """
    by_length, by_width = defaultdict(list), defaultdict(list)
    for index, length in enumerate(lengths):
        by_length[length].append(index)
    left = sorted(by_length)

    def take(place: int) -> int:
        index = by_length[left[place]].pop()
        if not by_length[left[place]]:
            del left[place]
        return index

    step = _STEP_WHEN_SHARED if shares_rows else _STEP_WHEN_ALONE
    while left:
        width = min(step * round_up(-(-left[-1] // step), 4), widest)
        row: list[int] = []
        room = width
        while (fitting := bisect.bisect(left, room)) and (shares_rows or not row):
            row.append(take(fitting - 1))
            room -= lengths[row[-1]]
        by_width[width].append(row)
    for width, rows in by_width.items():
        count = max(1, tokens // width) if len(rows) > 1 else 1  # A single text need not wait.
        for start in range(0, len(rows), count):
            yield PackedBatch((rows[start : start + count] + [[]] * count)[:count], width)
