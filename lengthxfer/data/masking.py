"""BERT's pretraining examples, drawn through Grain: pairs of texts with masked tokens."""

import sys
from collections.abc import Iterable

import grain
import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.batching.sequences import Sequences, into_shards
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.text.subwords import SpecialTokens

_MASKED_SHARE = 0.15


class MaskedPairs:
    """An endless shuffled sequence of rows `[CLS] A [SEP] B [SEP]`, none of them padded.

    Each pass over the stream has a new order, new cuts and new masks. A row depends on
    its index alone, so the step is the data position, and a host makes only its own rows.
    """

    def __init__(self, stream: TokenStream, special: SpecialTokens, length: int, seed: int) -> None:
        self._stream, self._special, self._tokens = stream, special, length - 3
        self.rows_per_pass = max(1, stream.length // self._tokens)
        windows = grain.MapDataset.range(self.rows_per_pass).seed(seed)
        self._rows = windows.shuffle().repeat().random_map(self._row)

    def batch(self, step: int, size: int, shards: int, own_shards: range) -> Batch:
        """This host's shards of a batch of `size` rows."""
        per_shard = -(-size // shards)
        own = np.arange(own_shards.start * per_shard, min(own_shards.stop * per_shard, size))
        # A host may have nothing but padding rows, and still needs a row's shapes.
        rows = [self._rows[step * size + int(position)] for position in own] or [self._rows[0]]
        batch = jax.tree.map(lambda *arrays: np.stack(arrays)[: len(own)], *rows)
        batch = batch.replace(inputs=batch.inputs.replace(positions=own.astype(np.int32)))
        return into_shards(batch, per_shard * len(own_shards), len(own_shards))

    def _row(self, window: int, random: np.random.Generator) -> Batch:
        count, special = self._tokens, self._special
        ids = self._stream.read(window * count + int(random.integers(count)), count)
        first, second = np.split(ids, [random.choice(self._sentence_starts(ids, range(1, count)))])
        is_random = random.random() < 0.5
        if is_random:
            other = self._stream.read(int(random.integers(self._stream.length)), 2 * count)
            second = other[self._sentence_starts(other, range(1, count))[0] :][: len(second)]
        pair = np.concatenate([[special.cls], first, [special.sep], second, [special.sep]])
        places = np.delete(np.arange(len(pair)), [0, len(first) + 1, -1])
        masked, predict_at = mask_tokens(pair, places, special, random)
        inputs = Sequences(
            ids=masked,
            mask=np.ones(len(pair), bool),
            positions=np.int32(PADDING_ROW),  # Known only once the row is in a batch.
            type_ids=(np.arange(len(pair)) > len(first) + 1).astype(np.int32),
            predict_at=predict_at,
        )
        labels = {"tokens": pair[predict_at].astype(np.int32), "is_random": np.int32(is_random)}
        return Batch(inputs, labels)

    def _sentence_starts(self, ids: np.ndarray, within: Iterable[int]) -> np.ndarray:
        """The places `within` that follow a stop, or all of them if none does."""
        places = np.array(within)
        starts: np.ndarray = places[np.isin(ids[places - 1], self._special.stops)]
        return starts if len(starts) else places


def mask_tokens(
    ids: np.ndarray, places: np.ndarray, special: SpecialTokens, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Picks 15% of `places` to predict: 80% become [MASK], 10% a random token, 10% stay."""
    count = max(1, round(_MASKED_SHARE * len(places)))
    predict_at = np.sort(random.choice(places, count, replace=False)).astype(np.int32)
    draws, masked = random.random(count), ids.astype(np.int32)
    choices = [np.full(count, special.mask), random.choice(special.ordinary, count)]
    masked[predict_at] = np.select([draws < 0.8, draws < 0.9], choices, ids[predict_at])
    return masked, predict_at


class Curriculum:
    """The batches of a pretraining: short rows at first, then as many tokens in long rows."""

    def __init__(
        self, config: ConfigDict, max_length: int, stream: TokenStream, special: SpecialTokens
    ) -> None:
        train, length = config.train, config.data.length
        long_rows = max(1, round(train.batch_size * length / max_length))
        self._shapes = [(train.batch_size, length), (long_rows, max_length)]
        self._pairs = [
            MaskedPairs(stream, special, length, seed=2 * config.seed + phase)
            for phase, (_, length) in enumerate(self._shapes)
        ]
        steps_per_epoch = -(-self._pairs[0].rows_per_pass // train.batch_size)
        self.steps: int = min(train.epochs * steps_per_epoch, train.steps or sys.maxsize)
        self._short_steps = self.steps - round(train.long_share * self.steps)
        self.longest = max_length if self._short_steps < self.steps else length

    def batch(self, step: int, shards: int, own_shards: range) -> Batch:
        rows, _ = self._shapes[self._phase(step)]
        return self._pairs[self._phase(step)].batch(step, rows, shards, own_shards)

    def tokens(self, step: int) -> int:
        rows, length = self._shapes[self._phase(step)]
        return int(rows * length)

    def _phase(self, step: int) -> int:
        return 0 if step < self._short_steps else 1
