"""AE-SCL (Ziser and Reichart, 2017): SCL's mapping as the first layer of a pivot predictor.

Shapes as in `scl.py`.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse, special

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import LoopSettings, Run, train
from lengthxfer.training.losses import masked_mean
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.progress import LOSS, History
from lengthxfer.training.stages import Mean, Params, Stage
from lengthxfer.training.step import Trainer

PIVOTS, _HIDDEN_SIZE = 100, 500
_BATCH_SIZE, _LEARNING_RATE = 64, 1e-3


class PivotPredictor(nn.Module):
    pivots: int

    @nn.compact
    def __call__(self, others_BxX: jax.Array, *, train: bool = False) -> jax.Array:
        encode = nn.Dense(_HIDDEN_SIZE, kernel_init=nn.initializers.glorot_normal(), name="encoder")
        return nn.Dense(self.pivots, name="decoder")(nn.sigmoid(encode(others_BxX)))


def projection(
    others_NxX: sparse.csr_matrix,
    pivots_NxP: sparse.csr_matrix,
    config: ConfigDict,
    fold: int,
    folder: epath.Path,
    max_steps: int,
) -> tuple[np.ndarray, History]:
    """Trains the pivot predictor, and returns its first layer's weights [X, R].

    It stops when the loss on a fifth of the texts first fails to fall. The authors' code uses
    neither the bias nor the sigmoid in the projection.
    """
    seed, devices = (config.seed, fold), Devices.all(config)
    order = np.random.default_rng(seed).permutation(others_NxX.shape[0])
    held_out, training = np.split(order, [len(order) // 5])
    steps_per_epoch = -(-len(training) // _BATCH_SIZE)
    others_NxX, holds_NxP = others_NxX.astype(np.float32), pivots_NxP.astype(np.int8).toarray()

    @functools.lru_cache(maxsize=1)
    def shuffled(epoch: int) -> np.ndarray:
        return np.random.default_rng([*seed, epoch]).permutation(training)

    def batch(_: int, step: int) -> Batch:
        epoch, index = divmod(step, steps_per_epoch)
        chosen = shuffled(epoch)[index * _BATCH_SIZE :][:_BATCH_SIZE]
        rows = np.full((devices.shards, -(-_BATCH_SIZE // devices.shards)), PADDING_ROW)
        rows.flat[: len(chosen)] = chosen
        inputs = others_NxX[rows.ravel()].toarray().reshape(*rows.shape, -1)
        return Batch(inputs, np.where(rows[..., None] == PADDING_ROW, PADDING_ROW, holds_NxP[rows]))

    def validate(params: Params, _: str) -> dict[str, float]:
        # On the host, where the texts can stay sparse.
        first, second = (jax.device_get(params[name]) for name in ("encoder", "decoder"))
        hidden = special.expit(others_NxX[held_out] @ first["kernel"] + first["bias"])
        logits = hidden @ second["kernel"] + second["bias"]
        return {LOSS: float(np.mean(np.logaddexp(0, logits) - logits * holds_NxP[held_out]))}

    model = PivotPredictor(holds_NxP.shape[1])
    key = jax.random.fold_in(jax.random.key(config.seed), fold)
    run = Run(
        title="Pivot predictor",
        folder=folder,
        settings=LoopSettings.of(config.train),
        params=dict(jax.jit(model.init)(key, others_NxX[:1].toarray())["params"]),
        key=key,
        batch=batch,
        validate=validate,
        validate_every=steps_per_epoch,
        max_steps=[min(max_steps, config.train.epochs * steps_per_epoch)],
        patience=1,
        loss_breaks_ties=True,
    )
    stage = Stage("pivots", {"pivots": _pivot_loss})
    optimizer = Optimizer(optax.adam(_LEARNING_RATE), optax.constant_schedule(_LEARNING_RATE))
    params, history = train(Trainer(model, [stage], [optimizer], devices), run)
    return np.asarray(params["encoder"]["kernel"]), history


def _pivot_loss(logits_BxP: Any, batch: Batch) -> Mean:
    """The mean binary cross-entropy of whether each of B texts has each of P pivots."""
    losses_BxP = optax.sigmoid_binary_cross_entropy(logits_BxP, batch.labels)
    return masked_mean(losses_BxP, batch.labels != PADDING_ROW)
