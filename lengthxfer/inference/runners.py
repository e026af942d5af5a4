"""Running a module on texts of any length, in a few fixed shapes and bounded memory.

A text that is too long for one pass is read in parts, whose log-probabilities are averaged.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lengthxfer.batching.batches import Batcher
from lengthxfer.batching.documents import Document, Documents, with_vectors
from lengthxfer.batching.layouts import CHUNK, Packed
from lengthxfer.batching.parts import LEAST_ROOM, fill_in_order, into_parts, room
from lengthxfer.batching.sequences import batch_sequences, padded_length
from lengthxfer.evaluation.logits import finite_log, softmax
from lengthxfer.models import TextCNN
from lengthxfer.pretrained.frozen import FrozenBert, on_device
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens

Answers = tuple[np.ndarray, list[np.ndarray]]  # Probabilities; sentence weights, if any.

_DISTINCT_TOKENS = {512: 512, 4096: 4096, 32768: 8192, 262144: 16384}  # By a batch's positions.
_ROWS = (1, 16)


class DocumentRunner:
    def __init__(
        self,
        module: nn.Module,
        params: dict[str, Any],
        tokens: SentenceTokens,
        frozen: FrozenBert | None,
    ) -> None:
        self._module, self._tokens, self._frozen = module, tokens, frozen
        self._below = on_device(params["frozen"]) if frozen else params["embedding"]
        above = {name: x for name, x in params.items() if name not in ("embedding", "frozen")}
        self._params = jax.device_put(above)
        # Only the batch's vectors go to the device: the table may have a quarter of a million.
        without_table = module.clone(embedding=None)

        def forward(params: dict[str, Any], documents: Documents) -> Any:
            outputs: Any = without_table.apply({"params": params}, documents)
            ignores_attention = getattr(module, "answer_by_segments", False)
            return outputs.probabilities, None if ignores_attention else outputs.attention

        self._forward = jax.jit(forward)

    def __call__(self, texts: Sequence[str]) -> Answers:
        documents = self._tokens.encode(texts)
        if self._frozen:
            documents, vectors = self._frozen.read(self._below, documents)
        else:
            vectors = np.asarray(self._below["table"])
        parts, owners = into_parts(documents)
        rooms = [sum(map(room, part)) for part in parts]
        counts = np.array([len(part) for part in parts])
        probabilities, attention = [], []
        for hand in self._hands(parts, rooms):
            batch = self._batcher(parts[hand], sum(rooms[hand])).documents(parts[hand])
            batch = with_vectors(jax.tree.map(lambda shards: shards[0], batch), vectors)
            answers, weights = self._forward(self._params, batch)
            probabilities.append(np.asarray(answers)[: len(counts[hand])])
            if weights is not None:
                attention.append(np.asarray(weights)[: counts[hand].sum()])
        # By segments, so that a mean of segment logits comes out as in a single pass.
        combined, shares = _combine(np.concatenate(probabilities), owners, counts)
        if not attention:
            return combined, []
        ends = np.cumsum(np.bincount(owners, counts).astype(int))
        weights = np.split(np.concatenate(attention) * np.repeat(shares, counts), ends[:-1])
        return combined, weights

    def _hands(self, parts: Sequence[Document], rooms: Sequence[int]) -> Iterator[slice]:
        """A CNN's token costs most at its first place in a batch, so large batches pay.

        They don't when they are mostly empty, or when few of their tokens repeat.
        """
        *_, small, large = _DISTINCT_TOKENS
        for hand in fill_in_order(rooms, large):
            if not self._frozen and 3 * sum(rooms[hand]) > large:
                ids = np.concatenate([segment for part in parts[hand] for segment in part])
                if np.count_nonzero(np.bincount(ids)) < _DISTINCT_TOKENS[large]:
                    yield hand
                    continue
            for run in fill_in_order(rooms[hand], small):
                yield slice(hand.start + run.start, hand.start + run.stop)

    def _batcher(self, parts: Sequence[Document], needed: int) -> Batcher:
        if self._frozen:  # Compiling a few more shapes costs little beside its layers.
            return Batcher(self._frozen.layout, shards=1).sized_for([parts], 1)
        encoders = [field for field in vars(self._module).values() if isinstance(field, TextCNN)]
        layout = Packed(gap=max(max(encoder.widths) for encoder in encoders) - 1)
        positions = min(size for size in _DISTINCT_TOKENS if size >= needed)
        sizes = Counter({("tokens", 1): _DISTINCT_TOKENS[positions]})
        for part in "whole", "segments":
            sizes[part, CHUNK] = positions // CHUNK
            sizes[f"{part} count", 1] = positions // LEAST_ROOM
        return Batcher(layout, shards=1, usual=sizes)


class SequenceRunner:
    def __init__(self, module: nn.Module, params: dict[str, Any], tokens: SequenceTokens) -> None:
        self._tokens, self._params = tokens, jax.device_put(params)

        def forward(params: dict[str, Any], rows: Any) -> Any:
            outputs: Any = module.apply({"params": params}, rows)
            return outputs.probabilities

        self._forward = jax.jit(forward)

    def __call__(self, texts: Sequence[str]) -> Answers:
        windows = [self._tokens.windows(ids) for ids in self._tokens.encode(texts)]
        owners = np.repeat(np.arange(len(texts)), [len(each) for each in windows])
        rows = [row for each in windows for row in each]
        order = np.argsort([len(row) for row in rows], kind="stable")
        answers = []
        for start in range(0, len(rows), max(_ROWS)):
            hand = [rows[index] for index in order[start : start + max(_ROWS)]]
            spare = [hand[0]] * (min(size for size in _ROWS if size >= len(hand)) - len(hand))
            length = padded_length(len(hand[-1]), self._tokens.max_length)
            batch = batch_sequences(hand + spare, length)
            answers.append(np.asarray(self._forward(self._params, batch))[: len(hand)])
        in_order = np.concatenate(answers)[np.argsort(order)]
        return _combine(in_order, owners, np.ones(len(rows)))[0], []


def _combine(
    probabilities_PxC: np.ndarray, owners_P: np.ndarray, weights_P: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The answer [texts, C] from those of P parts, and each part's share in its text."""
    shares_P = weights_P / np.bincount(owners_P, weights_P)[owners_P]
    starts = np.flatnonzero(np.diff(owners_P, prepend=-1))
    weighted_PxC = shares_P[:, None] * finite_log(probabilities_PxC)
    return softmax(np.add.reduceat(weighted_PxC, starts)), shares_P
