"""BERT's pretraining batches: pairs of texts with masked tokens, built a whole batch at a time."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.sequences import Sequences, into_shards
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.text.subwords import SpecialTokens

_MASKED_SHARE = 0.15


class MaskedPairs:
    """An endless shuffled sequence of rows `[CLS] A [SEP] B [SEP]`, none of them padded.

    A pass starts one row in each window of the stream, in a new order, with new cuts and masks.
    A row depends on the seed and its index alone, so the step is the data position, a host makes
    only its own rows, and any thread may ask for any batch.
    """

    def __init__(
        self,
        stream: TokenStream,
        special: SpecialTokens,
        length: int,
        seed: int,
        *,
        pairs: bool = True,
        share: float = _MASKED_SHARE,
        separate: bool = False,
    ) -> None:
        """`share` of the tokens are to be predicted. Without `pairs`, a row is `[CLS] A [SEP]`.

        With `separate` too, each [SEP] in the stream ends a segment of the row.
        """
        self._separate = separate and not pairs
        self._stream, self._special, self._seed = stream, special, seed
        self._rows, self._share = self._pairs if pairs else self._single_texts, share
        self._tokens = length - (3 if pairs else 2)  # Of text, in a row and in a window.
        self.rows_per_pass = max(1, stream.length // self._tokens)

    def batch(self, step: int, size: int, shards: int, own_shards: range) -> Batch:
        """Returns this host's shards of a batch of `size` rows: [own shards, rows, ...]."""
        per_shard = -(-size // shards)
        first = own_shards.start * per_shard
        own = np.arange(first, min(own_shards.stop * per_shard, size))
        # Every row takes equally many numbers from one generator, which jumps to this host's.
        each = 4 + 3 * self._tokens
        bits = np.random.PCG64(self._seed).advance((int(step) * size + first) * each)
        draws = np.random.Generator(bits).random((len(own), each))
        windows = shuffled(step * size + own, self.rows_per_pass, self._seed)
        pairs, cut, is_random = self._rows(windows, draws[:, :4])

        places = np.arange(1, self._tokens + 1)
        masked, predict_at = mask_tokens(
            pairs, places + (places > cut), self._special, draws[:, 4:], self._share
        )
        inputs = Sequences(
            ids=masked,
            mask=np.ones(pairs.shape, bool),
            positions=own.astype(np.int32),
            type_ids=(np.arange(pairs.shape[1]) > cut + 1).astype(np.int32),
            predict_at=predict_at,
        )
        if self._separate:
            follows_an_end = np.pad(pairs[:, :-2] == self._special.sep, ((0, 0), (1, 1)))
            inputs = inputs.replace(segment_ids=1 + follows_an_end.cumsum(axis=1, dtype=np.int32))
        labels = {
            "tokens": np.take_along_axis(pairs, predict_at, axis=1),
            "is_random": is_random[:, 0].astype(np.int32),
        }
        return into_shards(Batch(inputs, labels), per_shard * len(own_shards), len(own_shards))

    def _pairs(self, windows: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns unmasked rows [B, L], the length of A [B, 1], and whether B is random [B, 1].

        `windows` is [B], and `draws` [B, 4] is uniform in [0, 1).
        """
        count, special = self._tokens, self._special
        offset, which_cut, coin, elsewhere = np.hsplit(draws, 4)
        start = windows[:, None] * count + _below(count, offset)
        cuts_so_far = self._sentence_ends(start).cumsum(axis=1)
        chosen = _below(cuts_so_far[:, -1:], which_cut)
        cut = 1 + (cuts_so_far > chosen).argmax(axis=1, keepdims=True)

        other, is_random = _below(self._stream.length, elsewhere), coin < 0.5
        other += 1 + self._sentence_ends(other).argmax(axis=1, keepdims=True)
        second = np.where(is_random, other, start + cut)

        columns = np.arange(count + 3)
        ids = self._stream.take(columns + np.where(columns > cut, second - cut - 2, start - 1))
        ids[:, 0], ids[:, -1] = special.cls, special.sep
        np.put_along_axis(ids, cut + 1, special.sep, axis=1)
        return ids, cut, is_random

    def _single_texts(self, windows: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the same as `_pairs`, for rows that A fills."""
        start = windows[:, None] * self._tokens + _below(self._tokens, draws[:, :1])
        ids = self._stream.take(start - 1 + np.arange(self._tokens + 2))
        ids[:, 0], ids[:, -1] = self._special.cls, self._special.sep
        return ids, np.full_like(start, self._tokens), np.zeros_like(start)

    def _sentence_ends(self, start: np.ndarray) -> np.ndarray:
        """Marks the stops [B, tokens - 1] from `start` [B, 1] on, or every token if none is one."""
        ids = self._stream.take(start + np.arange(self._tokens - 1))
        is_stop = np.isin(ids, self._special.stops, kind="sort")
        return np.asarray(is_stop | ~is_stop.any(axis=1, keepdims=True))


def mask_tokens(
    ids: np.ndarray,
    places: np.ndarray,
    special: SpecialTokens,
    draws: np.ndarray,
    share: float = _MASKED_SHARE,
) -> tuple[np.ndarray, np.ndarray]:
    """Picks a share of `places` [B, P] to predict: 80% become [MASK], 10% any token, 10% stay.

    `draws` [B, 3P] is uniform in [0, 1). Returns the masked `ids` [B, L], and the picks [B, M].
    """
    count = max(1, round(share * places.shape[1]))
    rank, action, replacement = np.hsplit(draws, 3)
    rows, action = np.arange(len(ids))[:, None], action[:, :count]
    predict_at = np.sort(places[rows, rank.argpartition(count - 1)[:, :count]]).astype(np.int32)
    random = special.ordinary[_below(len(special.ordinary), replacement[:, :count])]
    masked = ids.astype(np.int32)
    shown = np.where(action < 0.9, random, ids[rows, predict_at])
    masked[rows, predict_at] = np.where(action < 0.8, special.mask, shown)
    return masked, predict_at


def shuffled(indices: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Returns the items at `indices` [B] of endless passes over `range(count)`, each shuffled anew.

    No order is stored. A Feistel network permutes the smallest square that holds `count` items,
    and is applied again to whatever lands beyond them.
    """
    passes, items = np.divmod(indices.astype(np.uint64), count)
    rounds = np.random.SeedSequence(seed).generate_state(6, np.uint64)
    keys, side = _hash(rounds[:, None] + passes), math.isqrt(count - 1) + 1
    pending = np.arange(len(items))
    while len(pending):
        left, right = np.divmod(items[pending], side)
        for key in keys[:, pending]:
            left, right = right, (left + _hash(key + right) % side) % side
        items[pending] = left * side + right
        pending = pending[items[pending] >= count]
    return np.asarray(items, np.int64)


def _hash(x: np.ndarray) -> np.ndarray:
    """Scrambles unsigned 64-bit integers, as SplitMix64 does."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return np.asarray(x ^ (x >> 31))


def _below(limit: int | np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Turns draws from [0, 1) into whole numbers from 0 to `limit` - 1."""
    return (draws * limit).astype(np.int64)


class Curriculum:
    """The batches of a pretraining: short rows at first, then as many tokens in long rows."""

    def __init__(
        self,
        stream: TokenStream,
        special: SpecialTokens,
        train: Mapping[str, Any],
        *,
        length: int,
        max_length: int,
        seed: int,
        separate: bool = False,
    ) -> None:
        """`train` holds the pretrain task's `train` keys, which `keys.py` describes."""
        rows, pairs, share = train["batch_size"], train["next_sentence"], train["mask_share"]
        self._shapes = [(rows, length), (max(1, round(rows * length / max_length)), max_length)]
        self._pairs = [
            MaskedPairs(
                stream,
                special,
                tokens,
                2 * seed + phase,
                pairs=pairs,
                share=share,
                separate=separate,
            )
            for phase, (_, tokens) in enumerate(self._shapes)
        ]
        steps_per_epoch = -(-self._pairs[0].rows_per_pass // rows)
        self.steps: int = min(train["epochs"] * steps_per_epoch, train["steps"] or sys.maxsize)
        self._short_steps = self.steps - round(train["long_share"] * self.steps)
        self.longest = max_length if self._short_steps < self.steps else length

    def batch(self, step: int, shards: int, own_shards: range) -> Batch:
        rows, _ = self._shapes[self._phase(step)]
        return self._pairs[self._phase(step)].batch(step, rows, shards, own_shards)

    def tokens(self, step: int) -> int:
        rows, length = self._shapes[self._phase(step)]
        return int(rows * length)

    def _phase(self, step: int) -> int:
        return 0 if step < self._short_steps else 1
