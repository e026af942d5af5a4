"""From the end of training to a model that stands alone."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.data.tokens import SentenceTokens, SequenceTokens
from lengthxfer.data.vectors import Vectors
from lengthxfer.data.vocabulary import EncodedTexts
from lengthxfer.evaluation.metrics import class_shares
from lengthxfer.inference.model import TrainedModel
from lengthxfer.training.step import Params


def transfer_parts(
    module: nn.Module, params: Params, texts: EncodedTexts, vectors: Vectors, *, pretokenised: bool
) -> tuple[nn.Module, Params, SentenceTokens]:
    """Training knew only the source's tokens. The others keep their pretrained vectors."""
    rows = np.asarray(params["embedding"]["table"])[1:]
    lexicon, table = vectors.with_trained(dict(zip(texts.source_tokens, rows, strict=True)))
    table = np.pad(table, ((1, 1), (0, 0)))  # For padding, and for unknown words.
    return module, params | {"embedding": {"table": table}}, SentenceTokens(lexicon, pretokenised)


def trained_model(
    module: nn.Module,
    params: Params,
    tokens: SentenceTokens | SequenceTokens,
    config: ConfigDict,
    classes: Sequence[Any],
    labels: np.ndarray,
) -> TrainedModel:
    about = {"lengthxfer": lengthxfer.__version__, "config": config.to_dict()}
    shares = class_shares(labels, len(classes))
    return TrainedModel(module, jax.device_get(params), tokens, list(classes), shares, about)
