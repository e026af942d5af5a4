"""Stand-ins for texts of the target's length, made from source texts."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lengthxfer.batching.sampling import group_size

_COUNT, _SHARE_OF_ONE_LABEL = 800, 0.75

Segment = TypeVar("Segment")


def pseudo_texts(
    documents: Sequence[Sequence[Segment]],
    labels: np.ndarray,
    direction: str,
    seed: tuple[int, ...],
) -> list[Sequence[Segment]]:
    """Draws single segments of long texts, or runs of short texts that mostly share a label."""
    random = np.random.default_rng([*seed, 2])
    if direction == "long_to_short":
        chosen = random.integers(len(documents), size=_COUNT)
        return [[documents[i][int(random.integers(len(documents[i])))]] for i in chosen]
    if direction != "short_to_long":
        return list(documents)

    def joined(label: int) -> Sequence[Segment]:
        size = group_size(random)
        alike = random.choice(np.flatnonzero(labels == label), size)
        others = random.integers(len(labels), size=size)
        chosen = np.where(random.random(size) < _SHARE_OF_ONE_LABEL, alike, others)
        return [segment for index in chosen for segment in documents[index]]

    return [joined(label) for label in np.resize(random.permutation(labels), _COUNT)]
