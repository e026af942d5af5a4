"""Transformers that label texts in training, and are no part of the model that learns from them.

Shapes: N texts, S sentences, C classes, H hidden size.
"""

import copy
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.data.classes import class_names
from lengthxfer.errors import UserError
from lengthxfer.evaluation.predictions import centred_logits, softmax, spread
from lengthxfer.inference import folder
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.views import evenly_spaced
from lengthxfer.storage import file_sha256, folder_path
from lengthxfer.text.marks import plain_spelling
from lengthxfer.text.segments import Segmenter

_TOKENS_OF_A_TEXT = 126, 62, 30  # The first that all texts can afford.
_TOKENS_TIMES_LAYERS = 1_500_000  # About twelve seconds for a MiniLM on two cores.
_CHARACTERS_OF_A_TEXT = 1500
_SHARPNESS = 3  # Of soft labels: the deviation of their logits.


def is_saved_model(name: str) -> bool:
    return bool(name) and (folder_path(name) / folder.RECORD).exists()


def sentence_encoder(config: ConfigDict, segmenter: Segmenter) -> BertBackbone:
    """Opens all the layers of `model.teacher`."""
    if is_saved_model(config.model.teacher):
        raise UserError("distilling model.teacher needs labelled texts; names alone are not enough")
    config = copy.deepcopy(config)
    config.model.pretrained, config.model.pretrained_layers = config.model.teacher, None
    return BertBackbone(config, segmenter)


def embeddings(encoder: BertBackbone, texts: Sequence[str]) -> np.ndarray:
    """Returns [N, H] of norm 1: the mean state of as much of each text's start as is affordable."""
    segmenter = Segmenter(encoder.tokens.pretokenised)
    starts = [plain_spelling(" ".join(segmenter(x[:_CHARACTERS_OF_A_TEXT]))) for x in texts]
    ids = [each for (each,) in encoder.tokens.encode([[start] for start in starts])]
    lengths_N = np.array(list(map(len, ids)))
    most = _TOKENS_TIMES_LAYERS / encoder.frozen.config.layers
    affordable = [x for x in _TOKENS_OF_A_TEXT if lengths_N.clip(max=x).sum() <= most]
    limit = max(affordable, default=min(_TOKENS_OF_A_TEXT))
    states_NxH = encoder.rounded_mean_states([each[:limit] for each in ids])
    return np.asarray(states_NxH / np.linalg.norm(states_NxH, axis=1, keepdims=True))


def soft_labels(evidence_NxC: np.ndarray, prior_C: np.ndarray | float = 0) -> np.ndarray:
    """Returns probabilities in which the evidence has one sharpness, whatever its scale."""
    sharpness = _SHARPNESS * evidence_NxC.shape[1] ** 0.5
    return softmax(prior_C + sharpness * standardised(evidence_NxC))


def standardised(logits_NxC: np.ndarray) -> np.ndarray:
    centred_NxC = logits_NxC - logits_NxC.mean(axis=1, keepdims=True)
    return np.asarray(centred_NxC / spread(centred_NxC))


class Lessons(NamedTuple):
    """A saved model's probabilities for some sentences of each text, and for the texts."""

    sentences: list[str]
    text_S: np.ndarray
    sentences_SxC: np.ndarray
    texts_NxC: np.ndarray
    checksum: str


def lessons(
    name: str, documents: Sequence[Sequence[str]], classes: Sequence[Any], most: int
) -> Lessons:
    """Has a saved model read up to `most` sentences of each text."""
    teacher, wanted = folder.load(name), class_names(classes)
    known = class_names(teacher.classes)
    if teacher.multi_label or sorted(known) != sorted(wanted):
        raise UserError(f"model.teacher: {name} must give one label to a text, of the same classes")
    if frozen := getattr(scorer := teacher.scorer, "frozen", None):  # As precise as its training.
        frozen = dataclasses.replace(frozen, half_precision=frozen.pooled or frozen.half_precision)
        teacher = dataclasses.replace(teacher, scorer=dataclasses.replace(scorer, frozen=frozen))  # type: ignore[type-var]
    read = [(i, x[j]) for i, x in enumerate(documents) for j in evenly_spaced(len(x), most)]
    text_S, sentences = np.array([i for i, _ in read]), [x for _, x in read]
    sentences_SxC = teacher.probabilities([[x] for x in sentences])[
        :, list(map(known.index, wanted))
    ]
    sums_NxC = np.add.reduceat(centred_logits(sentences_SxC), np.unique(text_S, True)[1])
    texts_NxC = softmax(sums_NxC / np.bincount(text_S)[:, None])
    checksum = file_sha256(Path(name).expanduser() / folder.RECORD)  # It has the other files'.
    return Lessons(sentences, text_S, sentences_SxC, texts_NxC, checksum)
