"""Fitting a classifier's head on its pretrained features, before any fine-tuning.

A random head answers at chance for many steps, and its gradients meanwhile distort the features
(Kumar et al., 2022). Shapes: N texts, H features, C classes.
"""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from lengthxfer.batching.batches import PADDING_ROW
from lengthxfer.batching.sequences import SequenceBatcher, Sequences
from lengthxfer.errors import UserError
from lengthxfer.models import BertClassifier
from lengthxfer.ops.products import true_float32
from lengthxfer.terminal import progress_bar
from lengthxfer.training import hosts
from lengthxfer.training.stages import Params

_MOST_TEXTS = 2000
_INVERSE_PENALTY = 0.02  # For features of unit variance.
_log = logging.getLogger(__name__)


def with_fitted_head(
    model: BertClassifier,
    params: Params,
    rows: Sequence[np.ndarray],
    labels_N: np.ndarray,
    max_length: int,
) -> Params:
    """Replaces the head by a logistic regression, on at most 2,000 rows and one of each class."""
    sample = np.random.default_rng(0).permutation(len(rows))[:_MOST_TEXTS]
    sample = np.union1d(sample, np.unique(labels_N, return_index=True)[1])
    features_NxH = features(model, params, [rows[index] for index in sample], max_length)
    if not np.isfinite(features_NxH).all():
        raise UserError("the pretrained model's states are not finite; its weights are damaged")
    own = fit_head(features_NxH, labels_N[sample], model.num_classes)
    # Hosts may round differently, and all must start from the same weights.
    head = hosts.on_leader(lambda: {name: each.tolist() for name, each in own.items()})
    return params | {"lone_head": {name: np.array(x, np.float32) for name, x in head.items()}}


def fit_head(features_NxH: np.ndarray, labels_N: np.ndarray, classes: int) -> Params:
    """Returns a logistic regression's kernel [H, C] and bias [C]."""
    from lengthxfer.methods.baselines.linear import logistic_regression  # Slow to import.

    centre_H = features_NxH.mean(axis=0)
    scale = (features_NxH - centre_H).std() or 1.0
    fitted = logistic_regression(_INVERSE_PENALTY, max_iter=1000)
    fitted.fit((features_NxH - centre_H) / scale, labels_N)

    # Of two classes, scikit-learn gives only the second a logit. An absent one gets a low bias.
    columns = fitted.classes_[-len(fitted.coef_) :]
    kernel_HxC = np.zeros((len(centre_H), classes), np.float32)
    bias_C = np.where(np.isin(np.arange(classes), fitted.classes_), 0, -20.0)
    kernel_HxC[:, columns] = fitted.coef_.T / scale
    bias_C[columns] = fitted.intercept_ - centre_H @ kernel_HxC[:, columns]
    return {"kernel": kernel_HxC, "bias": bias_C.astype(np.float32)}


def features(
    model: BertClassifier, params: Params, rows: Sequence[np.ndarray], max_length: int
) -> np.ndarray:
    """Returns what the head reads of each row of tokens, as [N, H]."""

    @jax.jit
    def forward(params: Params, texts: Sequences) -> Any:
        _, sown = model.apply({"params": params}, texts, mutable="intermediates")
        return sown["intermediates"]["features"][0]

    def encode(texts: Sequences) -> Any:
        progress.update(int((texts.batch_index != PADDING_ROW).sum()))
        return forward(params, texts)

    params, shown = jax.device_put(params), _log.isEnabledFor(logging.INFO)
    batches = SequenceBatcher(max_length, shards=1).for_prediction([[row] for row in rows])
    with progress_bar("Linear probe", len(rows), "texts", shown=shown) as progress, true_float32():
        return batches.encoded(encode).astype(float)
