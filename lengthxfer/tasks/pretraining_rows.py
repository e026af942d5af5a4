"""Which rows pretraining reads at each step, and which it is scored on."""

import sys
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import Batch
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.methods.masked_lm import held_out_means
from lengthxfer.text.subwords import SpecialTokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.step import Params, sum_over_shards


class Curriculum:
    """Short rows at first. The last steps have as many tokens, in rows that fill every position."""

    def __init__(
        self,
        config: ConfigDict,
        max_length: int,
        stream: TokenStream,
        special: SpecialTokens,
        devices: Devices,
    ) -> None:
        train, length, self._devices = config.train, config.data.length, devices
        self._shapes = [(train.batch_size, length)]
        self._shapes.append((max(1, round(train.batch_size * length / max_length)), max_length))
        self._pairs = [
            MaskedPairs(stream, special, length, seed=2 * config.seed + phase)
            for phase, (_, length) in enumerate(self._shapes)
        ]
        steps_per_epoch = -(-self._pairs[0].rows_per_pass // train.batch_size)
        self.steps: int = min(train.epochs * steps_per_epoch, train.steps or sys.maxsize)
        self._short_steps = self.steps - round(train.long_share * self.steps)
        self.longest = max_length if self._short_steps < self.steps else length

    def batch(self, step: int) -> Batch:
        phase, devices = step >= self._short_steps, self._devices
        rows, _ = self._shapes[phase]
        return self._pairs[phase].batch(step, rows, devices.shards, devices.own_shards)

    def tokens(self, step: int) -> int:
        return int(np.prod(self._shapes[step >= self._short_steps]))


def held_out_scorer(
    config: ConfigDict,
    model: nn.Module,
    held_out: TokenStream,
    special: SpecialTokens,
    log_frequencies: np.ndarray,
    devices: Devices,
) -> Callable[[Params, str], dict[str, float]]:
    """Scores the same held-out rows with the same masks, whatever the seed and the step."""
    pairs = MaskedPairs(held_out, special, config.data.length, seed=0)
    size = config.train.batch_size
    steps = range(-(-config.data.held_out_rows // size))
    batches = [pairs.batch(step, size, devices.shards, devices.own_shards) for step in steps]

    def add_up(params: Params, shards: Batch) -> Any:
        def means(shard: Batch) -> Any:
            outputs: Any = model.apply({"params": params}, shard.inputs)
            return held_out_means(outputs, shard, jnp.asarray(log_frequencies), special.mask)

        return sum_over_shards(means, shards)

    compiled = devices.compile(add_up, donate=False)

    def score(params: Params, _: str) -> dict[str, float]:
        parts = [jax.device_get(compiled(params, batch)) for batch in batches]
        sums = jax.tree.map(lambda *values: float(np.sum(values, dtype=float)), *parts)
        return {name: mean.total / max(mean.rows, 1) for name, mean in sums.items()}

    return score
