"""From the end of training to a model that stands alone."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.fitting.calibration import Calibration
from lengthxfer.inference.model import TrainedModel
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens
from lengthxfer.training.step import Params


def trained_model(
    module: nn.Module,
    params: Params,
    tokens: SentenceTokens | SequenceTokens,
    frozen: FrozenBert | None = None,
    *,
    config: ConfigDict,
    classes: Sequence[Any],
    labels: np.ndarray,
    calibration: Calibration | None = None,
) -> TrainedModel:
    about = {"lengthxfer": lengthxfer.__version__, "config": config.to_dict()}
    shares, params = class_shares(labels, len(classes)), jax.device_get(params)
    return TrainedModel(module, params, tokens, list(classes), shares, about, frozen, calibration)
