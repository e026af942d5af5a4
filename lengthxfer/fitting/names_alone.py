"""Training without a labelled text: those nearest to each class's name stand in for them.

Shapes: N unlabelled texts, C classes.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.data.classes import checked_classes
from lengthxfer.data.names import NAME_WEIGHT, class_words
from lengthxfer.data.own_splits import OwnTexts
from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.errors import MAX_CLASSES, UserError, quoted
from lengthxfer.inference.classifier import Calibration, Classifier
from lengthxfer.methods import teachers
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.ridge import even_weights, ridge
from lengthxfer.text.words import normalise

_FEWEST_TEXTS = 40
_SUREST_SHARE = 0.5
_ROUNDS, _PENALTY = 4, 16
_CONFIDENCE = 0.75  # A factor on the logits, chosen on dev. The surest texts are the easy ones.


def names_as_splits(own: OwnTexts) -> Splits:
    """Returns splits whose only labelled texts are the names. It refuses what can't be learnt."""
    if own.target_texts or own.classes is not None:
        what = "labelled texts as the training texts" if own.target_texts else "one label to a text"
        raise UserError(f"training from names alone has no texts to learn from; give {what}")
    if not 2 <= len(own.descriptions) <= MAX_CLASSES:
        raise UserError(f"training from names alone needs from 2 to {MAX_CLASSES:,} labels")
    classes = checked_classes(2 * list(own.descriptions))
    names = class_words(classes, own.descriptions)
    if unnamed := [str(label) for label, name in zip(classes, names, strict=True) if not name]:
        raise UserError(
            f"the labels {quoted(unnamed)} don't say what they mean; give each a description"
        )
    pool = sorted({normalise(text).strip() for text in own.unlabelled})
    if len(pool) < (fewest := max(_FEWEST_TEXTS, 2 * len(classes))):
        raise UserError(
            f"training from names alone needs {fewest} different unlabelled texts (--unlabeled), "
            f"and has {len(pool)}"
        )
    labelled = LabelledTexts(names, np.arange(len(names)))
    return Splits.of(classes, labelled, labelled.take([]), unlabelled=pool, names=names)


def with_labelled_texts(own: OwnTexts, config: ConfigDict, names: Splits) -> OwnTexts:
    """Labels the surer half of each class's nearest texts. The rest stay unlabelled.

    Such labels can't show that one sentence is enough for a class, so `config` stops the search.
    """
    config.model.decisive_labels = config.model.decisive_labels or "none"
    pool = names.pool()
    scores_NxC = _scores(config, pool, names)
    nearest_N, lead_N = scores_NxC.argmax(axis=1), np.diff(np.sort(scores_NxC))[:, -1]
    texts, labels = list(names.names), list(names.classes)
    for index, label in enumerate(names.classes):
        members = np.flatnonzero(nearest_N == index)
        surest = members[np.argsort(-lead_N[members], kind="stable")]
        chosen = [pool[i] for i in surest[: math.ceil(_SUREST_SHARE * len(members))]]
        texts, labels = texts + chosen, labels + [label] * len(chosen)
    # Class shares that are given are those of all the texts.
    rest = sorted(set(names.unlabelled).difference(() if config.model.target_shares else texts))
    return dataclasses.replace(own, texts=texts, labels=labels, unlabelled=rest)


def _scores(config: ConfigDict, pool: list[str], names: Splits) -> np.ndarray:
    """Returns [N, C]. From the cosines with the names, it self-trains on each encoder's vectors."""
    encoders = [BertBackbone(config, names.segmenter)] if config.model.pretrained else []
    if config.model.teacher not in ("", config.model.pretrained):
        encoders.append(teachers.sentence_encoder(config, names.segmenter))
    if not encoders:
        raise UserError("training from names alone needs model.teacher or model.pretrained")
    count, classes = len(pool), len(names.names)
    views = [teachers.embeddings(encoder, [*pool, *names.names]) for encoder in encoders]
    scores_NxC: Any = sum(teachers.standardised(x[:count] @ x[count:].T) for x in views)
    for _ in range(_ROUNDS):
        soft_NxC = teachers.soft_labels(scores_NxC)
        weights = np.append(even_weights(soft_NxC, np.ones(count)), [NAME_WEIGHT] * classes)
        targets = np.vstack([soft_NxC, np.eye(classes)]) - 1 / classes
        problem = targets, np.broadcast_to(weights[:, None], targets.shape)
        found = (x[:count] @ ridge(x, *problem, _PENALTY * x[:count].var(0).sum()) for x in views)
        scores_NxC = sum(map(teachers.standardised, found))
    return np.asarray(scores_NxC)


def less_sure(model: Classifier) -> Classifier:
    """Lowers the confidence that a model got from agreeing with its own labels."""
    old = model.calibration or Calibration(1, (0,) * len(model.classes), tuple(model.class_prior))
    bias = tuple(_CONFIDENCE * each for each in old.bias)
    return dataclasses.replace(
        model, calibration=dataclasses.replace(old, scale=_CONFIDENCE * old.scale, bias=bias)
    )
