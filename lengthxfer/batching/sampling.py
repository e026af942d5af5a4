"""Which examples make up each training step, as a pure function of the step."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from lengthxfer.batching.document_batcher import Examples
from lengthxfer.batching.documents import Document, token_counts

_MIN_IN_GROUP, _MAX_IN_GROUP = 2, 16


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Makes shuffled batches that each draw one text from every band of lengths.

    Every text is seen once an epoch, and all batches hold about as many tokens.

    Attributes:
        short: Each text is a single segment.
        pseudo_long: Short texts are concatenated at random, and each keeps its own label.
    """

    documents: Sequence[Document]
    labels: np.ndarray
    batch_size: int
    seed: tuple[int, ...]
    short: bool = False
    pseudo_long: bool = False
    features: np.ndarray | None = None

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.documents) // self.batch_size)

    def examples(self, step: int) -> Examples:
        chosen = self.indices(step)
        if not self.short:
            return self._labelled([self.documents[i] for i in chosen], chosen)
        random = np.random.default_rng([*self.seed, step, 1])
        chosen = random.permutation(chosen)
        segments = [np.concatenate(self.documents[i]) for i in chosen]
        if not self.pseudo_long:
            return self._labelled([[segment] for segment in segments], chosen)
        return Examples(_group(segments, random), self.labels[chosen], labels_on_segments=True)

    def indices(self, step: int) -> np.ndarray:
        epoch, column = divmod(step, self.steps_per_epoch)
        bands = self._shuffled_bands(epoch)
        return bands[bands[:, column] >= 0, column]

    def _labelled(self, documents: Sequence[Document], chosen: np.ndarray) -> Examples:
        features = None if self.features is None else self.features[chosen]
        return Examples(documents, self.labels[chosen], features=features)

    @functools.cached_property
    def _shuffled_bands(self) -> Callable[[int], np.ndarray]:
        """Gives an epoch's indices [bands, steps], longest first, with -1 to fill the last band."""
        by_length = np.argsort(-token_counts(self.documents), kind="stable")
        filler = -len(by_length) % self.steps_per_epoch
        bands = np.pad(by_length, (0, filler), constant_values=-1).reshape(-1, self.steps_per_epoch)

        @functools.lru_cache(maxsize=1)
        def of(epoch: int) -> np.ndarray:
            return np.random.default_rng([*self.seed, epoch, 0]).permuted(bands, axis=1)

        return of


def group_size(random: np.random.Generator) -> int:
    """Draws how many short texts make up a pseudo-long one."""
    return int(random.integers(_MIN_IN_GROUP, _MAX_IN_GROUP, endpoint=True))


def _group(segments: list[np.ndarray], random: np.random.Generator) -> list[Document]:
    """Cuts a list into runs of random size, leaving no text on its own."""
    groups: list[Document] = []
    while segments:
        size = group_size(random)
        if len(segments) - size != 1:
            groups.append(segments[:size])
            segments = segments[size:]
    return groups
