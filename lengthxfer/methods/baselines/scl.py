"""Structural correspondence learning (Blitzer et al., 2006, 2007).

Pivots are n-grams that tell the class and are common on both sides. Other n-grams that
predict the same pivots are mapped close together, whichever side they come from. AE-SCL (Ziser
and Reichart, 2017) learns that mapping as the first layer of a pivot predictor.

Departures from those papers:
- A pivot needs fewer texts on each side where there would be too few candidates, as in Korean.
- The source side includes the held-out fold's texts, without their labels.
- SCL's pivot predictors take small constant steps, and AE-SCL's trains with Adam in batches, where
  the original has momentum and single texts.
- Beside a CNN, the mapping is scaled to a mean squared length of 1, which ranks better on dev.

Shapes: N texts, V n-grams, P pivots, X other n-grams, R dimensions of the mapping.
"""

import dataclasses
import functools
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse, special
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.inference.networks import DocumentScorer
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.baselines import linear
from lengthxfer.methods.baselines.linear import (
    Linear,
    by_information,
    logistic_regression,
    texts_with,
)
from lengthxfer.methods.cnns import cnn_on
from lengthxfer.methods.gradient import Training
from lengthxfer.methods.method import Trained
from lengthxfer.text.segments import Text
from lengthxfer.training.loop import Run, train
from lengthxfer.training.losses import masked_mean
from lengthxfer.training.optimizers import Optimizer
from lengthxfer.training.progress import LOSS, History
from lengthxfer.training.stages import Mean, Params, Stage
from lengthxfer.training.step import Trainer

PIVOTS, _RANK = 500, 50
# Texts on each side that must hold a pivot, with the candidates that each must leave.
_THRESHOLDS = {20: PIVOTS, 5: 50, 2: 0}
_MIN_LABELLED = 5
_INVERSE_PENALTY = 0.1  # scikit-learn's C.
_NEURAL_PIVOTS, _HIDDEN_SIZE = 100, 500
_BATCH_SIZE, _LEARNING_RATE = 64, 1e-3


@dataclasses.dataclass(frozen=True)
class Columns:
    pivots: np.ndarray  # The most informative first.
    others: np.ndarray  # What the pivots are predicted from.
    common: np.ndarray  # In labelled texts. The classifier reads these as they are.


def choose_columns(
    labelled_NxV: sparse.csr_matrix,
    labels_N: np.ndarray,
    source_NxV: sparse.csr_matrix,
    target_NxV: sparse.csr_matrix,
    most_pivots: int,
) -> Columns:
    in_labelled, in_source, in_target = map(texts_with, (labelled_NxV, source_NxV, target_NxV))
    can_be_pivot = (in_labelled >= _MIN_LABELLED) & (in_labelled < len(labels_N))
    for threshold, enough in _THRESHOLDS.items():
        eligible = np.flatnonzero(can_be_pivot & (np.minimum(in_source, in_target) >= threshold))
        if len(eligible) >= enough:
            break
    # Where words are few, some must be left to predict the pivots from.
    is_frequent = in_source + in_target >= 2 * threshold
    count = min(most_pivots, int(is_frequent.sum()) // 2)
    pivots = by_information(labelled_NxV, labels_N, eligible)[:count]
    if not len(pivots):
        raise UserError(
            f"SCL needs pivots, but no word stands in {_MIN_LABELLED} labelled texts and in "
            f"{threshold} unlabelled target texts"
        )
    others = np.setdiff1d(np.flatnonzero(is_frequent), pivots)
    return Columns(pivots, others, np.flatnonzero(in_labelled >= threshold))


def projection(
    others_NxX: sparse.csr_matrix, pivots_NxP: sparse.csr_matrix, seed: int
) -> np.ndarray:
    """Returns the projection [X, R]: U times S, from the SVD of the pivot predictors' weights."""
    # At scikit-learn's usual rate, a few passes leave weights that are mostly noise.
    rate = 0.1 / max(1, others_NxX.nnz / others_NxX.shape[0])
    steps = {"learning_rate": "constant", "eta0": rate, "max_iter": 5, "tol": None}

    def weights(holds_pivot_N: np.ndarray) -> np.ndarray:
        predictor = SGDClassifier("modified_huber", **steps, random_state=seed)
        return np.asarray(predictor.fit(others_NxX, holds_pivot_N).coef_[0])

    with ThreadPoolExecutor() as threads:
        weights_XxP = np.stack(list(threads.map(weights, pivots_NxP.astype(bool).T.toarray())), 1)
    directions, strengths, _ = np.linalg.svd(weights_XxP, full_matrices=False)
    # Beyond the rank, directions are rounding noise, which standardising would blow up.
    strengths[np.linalg.matrix_rank(weights_XxP) :] = 0
    return np.asarray(directions[:, :_RANK] * strengths[:_RANK])


class Scl:
    """Logistic regression on n-grams and on their projection by SCL."""

    is_neural, has_cnn = False, False

    def __init__(self, config: ConfigDict, splits: Splits, folder: epath.Path | None) -> None:
        linear.check_has_words(config.model.name, splits.labelled.texts)
        self._config, self._splits, self._ngrams = config, splits, linear.presence()
        self._backbone = open_backbone(config, splits) if self.has_cnn else None
        self.checksums = self._backbone.checksums if self._backbone else {}
        source = [*splits.labelled.texts, *splits.unlabelled_source]
        self._all_NxV = self._ngrams.fit_transform([*source, *splits.unlabelled])
        self._sides = self._all_NxV[: len(source)], self._all_NxV[len(source) :]

    def train(self, fold: int, folder: epath.Path) -> Trained:
        splits = self._splits
        labelled = self._all_NxV[splits.folds[fold].training], splits.training(fold).labels
        most_pivots = _NEURAL_PIVOTS if self.is_neural else PIVOTS
        columns = choose_columns(*labelled, *self._sides, most_pivots)
        projection_XxR, first = self._learn_projection(columns, fold, folder)

        def projected(presence_NxV: sparse.csr_matrix) -> np.ndarray:
            return np.asarray(presence_NxV[:, columns.others] @ projection_XxR)

        def beside_ngrams(texts: Sequence[Text]) -> sparse.csr_matrix:
            presence_NxV = self._ngrams.transform(splits.joined(texts))
            return sparse.hstack([presence_NxV[:, columns.common], projected(presence_NxV)], "csr")

        if not self._backbone:
            classifier = logistic_regression(_INVERSE_PENALTY, solver="newton-cg")
            second = Linear(splits, classifier, beside_ngrams).train(fold, folder)
            return second._replace(history=first.followed_by(second.history))

        scaler = StandardScaler().fit(projected(self._all_NxV))

        def features(texts: Sequence[Text]) -> np.ndarray:
            scaled_NxR = scaler.transform(projected(self._ngrams.transform(splits.joined(texts))))
            # At a deviation of 1 each, NeuSCL's 500 features drown the CNN's.
            return np.asarray(scaled_NxR / np.sqrt(scaled_NxR.shape[1]), np.float32)

        cnn = cnn_on(self._backbone, self._config, splits, features=features(splits.labelled.texts))
        second = cnn.train(fold, folder, steps_spent=first.steps)
        assert isinstance(second.scorer, DocumentScorer)
        scorer = dataclasses.replace(second.scorer, features=features)
        return Trained.of(scorer, first.followed_by(second.history), splits, fold)

    def _learn_projection(
        self, columns: Columns, fold: int, folder: epath.Path
    ) -> tuple[np.ndarray, History]:
        training = Training.of(self._config.seed, self._config.train)
        data = self._all_NxV[:, columns.others], self._all_NxV[:, columns.pivots]
        if not self.is_neural:
            return projection(*data, training.seed), History()
        steps = training.steps_of_fold(fold) or sys.maxsize
        max_steps = steps // 2 if self.has_cnn else steps
        return neural_projection(*data, training, fold, folder / "pivots", max_steps)


class NeuScl(Scl):
    is_neural = True


class SclCnn(Scl):
    """A CNN whose output layer also reads the projection (Yu and Jiang, 2016)."""

    has_cnn = True


class NeuSclCnn(Scl):
    is_neural, has_cnn = True, True


def check_steps(config: ConfigDict) -> None:
    train = config.train
    if train.steps is not None and train.steps < 2 * train.folds:
        raise UserError(f"neuscl_cnn trains twice a fold; train.steps must reach {2 * train.folds}")


class PivotPredictor(nn.Module):
    pivots: int

    @nn.compact
    def __call__(self, others_BxX: jax.Array, *, train: bool = False) -> jax.Array:
        encode = nn.Dense(_HIDDEN_SIZE, kernel_init=nn.initializers.glorot_normal(), name="encoder")
        return nn.Dense(self.pivots, name="decoder")(nn.sigmoid(encode(others_BxX)))


def neural_projection(
    others_NxX: sparse.csr_matrix,
    pivots_NxP: sparse.csr_matrix,
    training: Training,
    fold: int,
    folder: epath.Path,
    max_steps: int,
) -> tuple[np.ndarray, History]:
    """Trains the pivot predictor, and returns its first layer's weights [X, R].

    It stops when the loss on a fifth of the texts first fails to fall. The authors' code uses
    neither the bias nor the sigmoid in the projection.
    """
    seed, devices = (training.seed, fold), training.devices
    order = np.random.default_rng(seed).permutation(others_NxX.shape[0])
    held_out, trained_on = np.split(order, [len(order) // 5])
    steps_per_epoch = -(-len(trained_on) // _BATCH_SIZE)
    others_NxX, holds_NxP = others_NxX.astype(np.float32), pivots_NxP.astype(np.int8).toarray()

    @functools.lru_cache(maxsize=1)
    def shuffled(epoch: int) -> np.ndarray:
        return np.random.default_rng([*seed, epoch]).permutation(trained_on)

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
    key = jax.random.fold_in(jax.random.key(training.seed), fold)
    run = Run(
        title="Pivot predictor",
        folder=folder,
        settings=training.settings,
        params=dict(jax.jit(model.init)(key, others_NxX[:1].toarray())["params"]),
        key=key,
        batch=batch,
        validate=validate,
        validate_every=steps_per_epoch,
        max_steps=[min(max_steps, training.epochs * steps_per_epoch)],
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
