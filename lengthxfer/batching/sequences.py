"""The input of the sequence models, in which each text is one padded row of token ids."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import struct

from lengthxfer.batching.batches import (
    PADDING_ROW,
    Array,
    Batch,
    PredictionBatch,
    PredictionBatches,
    among_all,
    round_up,
)

_SHORTEST_ROW = 64
_BATCHES_SORTED_TOGETHER = 16
_PREDICTION_ROWS, _PREDICTION_TOKENS = 16, 8192  # The most in each shard.


class Sequences(struct.PyTreeNode):
    """B texts of up to L tokens, padded at the end. Build one with `batch_sequences`."""

    ids: Array  # [B, L]
    mask: Array  # [B, L], true on tokens.
    positions: Array  # [B]: the released name of `batch_index`. Not the tokens' positions.
    type_ids: Array = None  # [B, L]: 1 in the second text of a pair.
    predict_at: Array = None  # [B, M]: the positions of the tokens that masked-LM must predict.
    # [B, L], for packed rows: a number for each text in a row, counting up from 1. Padding has 0.
    segment_ids: Array = None

    @property
    def batch_index(self) -> Array:
        """[B]: each row's index in the batch before it is shared among devices, or PADDING_ROW."""
        return self.positions

    def count_tokens(self) -> Array:
        return self.mask.sum()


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


def into_shards(batch: Batch, rows: int, shards: int) -> Batch:
    """Pads a batch to `rows` rows, and cuts it into equal shards."""

    def cut(tree: Any, filler: int) -> Any:
        def one(array: np.ndarray) -> np.ndarray:
            padded = np.full((-(-rows // shards) * shards, *array.shape[1:]), filler, array.dtype)
            padded[: len(array)] = array
            return padded.reshape(shards, -1, *array.shape[1:])

        return jax.tree.map(one, tree)

    inputs = cut(batch.inputs, 0).replace(positions=cut(batch.inputs.batch_index, PADDING_ROW))
    return Batch(inputs, cut(batch.labels, PADDING_ROW))


@dataclasses.dataclass(frozen=True)
class SequenceBatcher:
    """Batches rows of similar length, padded to one of a few lengths."""

    max_length: int
    shards: int

    def for_training(
        self, rows: Sequence[np.ndarray], labels: np.ndarray, batch_size: int, seed: int
    ) -> Callable[[int], Batch]:
        """Returns the batch of each step, as a pure function. An epoch sees each row once."""
        lengths = np.array([len(row) for row in rows])

        @functools.lru_cache(maxsize=1)
        def batches_of(epoch: int) -> list[np.ndarray]:
            random = np.random.default_rng([seed, epoch])
            pools = _runs(random.permutation(len(rows)), batch_size * _BATCHES_SORTED_TOGETHER)
            by_length = (pool[np.argsort(lengths[pool], kind="stable")] for pool in pools)
            batches = [members for pool in by_length for members in _runs(pool, batch_size)]
            return [batches[i] for i in random.permutation(len(batches))]

        def batch(step: int) -> Batch:
            epoch, index = divmod(step, -(-len(rows) // batch_size))
            members = batches_of(epoch)[index]
            return self._batch([rows[i] for i in members], labels[members], batch_size)

        return batch

    def for_prediction(self, texts: Sequence[Sequence[np.ndarray]]) -> PredictionBatches:
        """Batches texts, each given as one row or as several parts that count equally."""
        rows = [row for parts in texts for row in parts]
        text_of_part = np.repeat(np.arange(len(texts)), [len(parts) for parts in texts])

        def batches() -> Iterator[PredictionBatch]:
            left = np.argsort([-len(row) for row in rows], kind="stable")
            while len(left):
                fitting = _PREDICTION_TOKENS // self._padded_length(len(rows[left[0]]))
                size = min(max(fitting, 1), _PREDICTION_ROWS) * self.shards
                members, left = left[:size], left[size:]
                padded_size = 1 if len(members) == 1 else size  # A single text need not wait.
                inputs = self._batch([rows[i] for i in members], None, padded_size).inputs
                yield PredictionBatch(inputs, among_all(inputs.batch_index, members))

        return PredictionBatches(batches(), text_of_part, np.ones(len(rows), int))

    def _batch(self, rows: Sequence[np.ndarray], labels: np.ndarray | None, size: int) -> Batch:
        padded = batch_sequences(rows, self._padded_length(max(map(len, rows))))
        return into_shards(Batch(padded, labels), size, self.shards)

    def _padded_length(self, longest: int) -> int:
        # On an accelerator, compiling another length costs more than its padding.
        steps_per_doubling = 2 if jax.default_backend() == "cpu" else 1
        return min(round_up(max(longest, _SHORTEST_ROW), steps_per_doubling), self.max_length)


def _runs(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
