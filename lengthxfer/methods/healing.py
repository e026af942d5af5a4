"""Healing a pretrained encoder that has been given residual conv-pool layers.

    L = mean_k |state_k - target_k|^2 / V_states + mean_b |vector_b - original_b|^2 / V_vectors

A position's target is the mean of the original's last states of its tokens. A row's vector is the
mean of its last states. Each V is the original's variance, so a term is the share that is lost.

Shapes: B rows, L tokens, K positions after pooling, H hidden size.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.sequences import batch_sequences, into_shards
from lengthxfer.data.masking import shuffled
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.errors import UserError
from lengthxfer.models import Bert, BertConfig
from lengthxfer.models.conv_pool import mean_pool
from lengthxfer.models.layers import mean_over_tokens
from lengthxfer.pretrained import Pretrained
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.text.subwords import special_tokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.losses import masked_mean
from lengthxfer.training.progress import LOSS
from lengthxfer.training.stages import Mean, Params, Stage
from lengthxfer.training.step import held_out_averages

_LENGTHS = 0.25, 1, 3  # Of the rows of successive steps, in units of `data.length`.


def check(config: ConfigDict, source: Pretrained | None, shape: BertConfig) -> Pretrained:
    if not source:
        raise UserError("train.heal needs model.pretrained: the encoder to shorten")
    if source.config.conv_pool_layers:
        raise UserError(f"{config.model.pretrained} has conv-pool layers already")
    if not shape.pools_states:
        raise UserError("train.heal needs model.conv_pool_layers and model.conv_pool_after")
    return source


class Healing:
    """The model, its loss and its batches. The original labels each batch as it is drawn."""

    def __init__(self, config: ConfigDict, source: Pretrained, shape: BertConfig) -> None:
        self.model, self._config, self._source = Bert(shape), config, source
        self._special = special = special_tokens(source.tokenizer)
        self._frozen = FrozenBert(
            source.config, special.cls, special.sep, False, half_precision=True
        )
        self._weights = self._frozen.on_device(source.params["bert"])
        self._devices = Devices.all(config.train)
        self.tokens_in_a_step = config.train.batch_size * config.data.length

    def initial_params(self, key: jax.Array) -> Params:
        """With filters of zero, the new layers start as a plain mean."""
        shapes = jax.eval_shape(self.model.init, key, batch_sequences([[0]]))["params"]
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes["conv_pool"])
        return dict(self._source.params["bert"], conv_pool=zeros)

    def stage(self, held_out: list[Batch]) -> Stage:
        """Takes the variances from some batches."""
        c = self.model.config
        rows = [x.labels["states"][x.inputs.mask.any(axis=2)].astype(np.float32) for x in held_out]
        of_states = np.mean([x.var(axis=(0, 1)).sum() for x in rows])
        of_vectors = np.mean([x.mean(axis=1).var(axis=0).sum() for x in rows])

        def states(outputs: tuple[jax.Array, jax.Array], batch: Batch) -> Mean:
            targets, mask = jnp.asarray(batch.labels["states"], jnp.float32), batch.inputs.mask
            for _ in range(c.conv_pool_layers):
                targets, mask, _ = mean_pool(targets, mask, c.conv_pool_size)
            return masked_mean(((outputs[0] - targets) ** 2).sum(axis=2) / of_states, mask)

        def vectors(outputs: tuple[jax.Array, jax.Array], batch: Batch) -> Mean:
            gaps_BxH = mean_over_tokens(*outputs) - mean_over_tokens(
                batch.labels["states"], batch.inputs.mask
            )
            return masked_mean((gaps_BxH**2).sum(axis=1) / of_vectors, batch.inputs.mask[:, 0])

        above = [f"layer_{index}" for index in range(c.conv_pool_after or 0, c.layers)]
        return Stage(
            "heal", {"states": states, "vectors": vectors}, ("conv_pool", *above, "final_norm")
        )

    def batch(self, stream: TokenStream, seed: int, step: int) -> Batch:
        """Returns rows of running text, whose length changes with each step, and their states."""
        length = round(_LENGTHS[step % len(_LENGTHS)] * self._config.data.length)
        length = int(np.clip(length, 8, self._source.window))
        rows, tokens = max(2, self.tokens_in_a_step // length), length - 2
        windows = shuffled(step * rows + np.arange(rows), max(1, stream.length // tokens), seed)
        ids_BxT = stream.take(windows[:, None] * tokens + np.arange(tokens))
        (places,), table = self._frozen.read(self._weights, [list(ids_BxT + 1)])
        texts = batch_sequences([[self._special.cls, *ids, self._special.sep] for ids in ids_BxT])
        return into_shards(
            Batch(texts, {"states": table[np.array(places)]}), rows, self._devices.shards
        )

    def scorer(
        self, stage: Stage, batches: list[Batch]
    ) -> Callable[[Params, str], dict[str, float]]:
        def means(params: Params, shard: Batch) -> dict[str, Mean]:
            outputs = self.model.apply({"params": params}, shard.inputs)
            return {name: term(outputs, shard) for name, term in stage.terms.items()}

        average = held_out_averages(means, batches, self._devices)

        def score(params: Params, head: str) -> dict[str, float]:
            found = average(params)
            return {
                "variance_lost": found["vectors"],
                "states_variance_lost": found["states"],
                LOSS: sum(found.values()),
            }

        return score
