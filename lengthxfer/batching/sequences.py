"""The input of the sequence models: each text is one padded row of token ids."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from flax import struct

from lengthxfer.batching.batches import Batch, PredictionBatches
from lengthxfer.batching.documents import SPARE
from lengthxfer.batching.layouts import Array

_SHORTEST_ROW = 64
_BATCHES_SORTED_TOGETHER = 16


class Sequences(struct.PyTreeNode):
    """B texts of up to L tokens, padded at the end. Build one with `batch_sequences`."""

    ids: Array  # [B, L]
    mask: Array  # [B, L], true on tokens.
    positions: Array  # [B]: where each row stands in the whole batch, or SPARE.
    type_ids: Array = None  # [B, L]: 1 in the second text of a pair.
    predict_at: Array = None  # [B, M]: the places of the tokens that masked-LM must guess.


def batch_sequences(
    texts: Sequence[Sequence[int] | np.ndarray], length: int | None = None
) -> Sequences:
    """Pads lists of token ids to `length`, or to the longest."""
    lengths = np.array([len(text) for text in texts], int)
    longest = lengths.max(initial=1)
    if length is not None and length < longest:
        raise ValueError(f"a text of {longest} tokens does not fit in {length}")
    mask = np.arange(length or longest) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int32)
    ids[mask] = np.concatenate([[], *texts])
    return Sequences(ids, mask, np.arange(len(texts), dtype=np.int32))


def padded_length(longest: int, max_length: int) -> int:
    """One of a few lengths: a power of two, halfway between two, or `max_length`."""
    power = 1 << (max(longest, _SHORTEST_ROW) - 1).bit_length()
    halfway = power * 3 // 4
    return min(halfway if _SHORTEST_ROW < longest <= halfway else power, max_length)


def into_shards(batch: Batch, rows: int, shards: int) -> Batch:
    """Fills a batch up to `rows` with spare rows, and cuts it into equal shards."""

    def cut(tree: Any, filler: int) -> Any:
        def one(array: np.ndarray) -> np.ndarray:
            filled = np.full((-(-rows // shards) * shards, *array.shape[1:]), filler, array.dtype)
            filled[: len(array)] = array
            return filled.reshape(shards, -1, *array.shape[1:])

        return jax.tree.map(one, tree)

    inputs = cut(batch.inputs, 0).replace(positions=cut(batch.inputs.positions, SPARE))
    return Batch(inputs, cut(batch.labels, SPARE))


@dataclasses.dataclass
class SequenceBatcher:
    """Batches of texts of similar length."""

    texts: Sequence[np.ndarray]
    labels: np.ndarray
    batch_size: int
    max_length: int
    shards: int

    def __post_init__(self) -> None:
        self._lengths = np.array([len(text) for text in self.texts])
        self._shuffled: tuple[tuple[int, int], list[np.ndarray]] | None = None

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.texts) // self.batch_size)

    def batch(self, seed: int, step: int) -> Batch:
        """A pure function of its arguments. An epoch sees each text once."""
        epoch, index = divmod(step, self.steps_per_epoch)
        if self._shuffled is None or self._shuffled[0] != (seed, epoch):
            self._shuffled = (seed, epoch), self._shuffle(np.random.default_rng([seed, epoch]))
        return self._batch(self._shuffled[1][index])

    def for_prediction(self) -> PredictionBatches:
        hands = self._hands([np.arange(len(self.texts))])
        inputs = [self._batch(hand).inputs for hand in hands]
        return PredictionBatches.of(inputs, hands, [each.positions for each in inputs])

    def _shuffle(self, random: np.random.Generator) -> list[np.ndarray]:
        order = random.permutation(len(self.texts))
        hands = self._hands(_runs(order, self.batch_size * _BATCHES_SORTED_TOGETHER))
        return [hands[i] for i in random.permutation(len(hands))]

    def _hands(self, pools: Iterable[np.ndarray]) -> list[np.ndarray]:
        by_length = (pool[np.argsort(self._lengths[pool], kind="stable")] for pool in pools)
        return [hand for pool in by_length for hand in _runs(pool, self.batch_size)]

    def _batch(self, hand: np.ndarray) -> Batch:
        length = padded_length(int(self._lengths[hand].max()), self.max_length)
        inputs = batch_sequences([self.texts[i] for i in hand], length)
        return into_shards(Batch(inputs, self.labels[hand]), self.batch_size, self.shards)


def _runs(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
