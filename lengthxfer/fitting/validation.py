"""How a model on a user's texts does on its validation texts, beside two baselines."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lengthxfer.data.splits import Splits
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.predictions import predicted_labels, same_labels
from lengthxfer.inference.model import TrainedModel
from lengthxfer.inference.networks import SequenceNetwork
from lengthxfer.methods.baselines.linear import fit_tfidf

_OF_CLASSES = ("accuracy", "balanced_accuracy", "rmse")
_OF_LABEL_SETS = ("accuracy", "micro_f1", "macro_f1")


def add_report(model: TrainedModel, splits: Splits) -> None:
    """Adds the scores to `model.about`, with any warnings on them."""
    training, validation, target = splits.training(), splits.validation(), splits.target
    probabilities = model.held_out
    if probabilities is None:  # The calibration is for texts of the other length.
        probabilities = model.uncalibrated().probabilities(validation.texts)
    tfidf = fit_tfidf(training, splits, limit_size=True)
    predictions = {
        "model": predicted_labels(probabilities, multi_label=splits.multi_label),
        "constant": _constant(training.labels, len(validation.texts)),
        "tfidf": tfidf.predict(validation.texts),
    }
    scores: dict[str, Any] = {"texts": len(validation.texts)}
    scores["held_out"] = validation.texts != training.texts
    true, ratings_C = validation.labels, np.array(model.ratings) if model.ratings else None
    # The model answers with its expected rating, as in `evaluate`.
    expected = {} if ratings_C is None else {"model": probabilities @ ratings_C}
    for name, predicted in predictions.items():
        scores[name] = metrics.scores(
            _OF_LABEL_SETS if splits.multi_label else _OF_CLASSES,
            true,
            predicted.reshape(true.shape).astype(true.dtype),
            len(splits.classes),
            ratings_C=ratings_C,
            expected_N=expected.get(name),
        )
    model.about["validation"] = scores
    if target:
        baselines = {
            "constant": _constant(target.labels, len(target.texts)),
            "tfidf": tfidf.predict(target.texts).reshape(target.labels.shape),
        }
        for name, predicted in baselines.items():
            is_right_T = same_labels(target.labels, predicted)
            model.about["target_validation"][name] = float(is_right_T.mean())
    model.about["warnings"] += [*_truncation_warnings(model, splits), *_score_warnings(scores)]


def _constant(labels: np.ndarray, count: int) -> np.ndarray:
    """Returns the commonest label, or set of labels, `count` times."""
    distinct, counts = np.unique(labels, axis=0, return_counts=True)
    return np.array([distinct[counts.argmax()]] * count)


def _truncation_warnings(model: TrainedModel, splits: Splits) -> Iterator[str]:
    if isinstance(model.network, SequenceNetwork):
        tokens = model.network.tokens
        lost, lengths = tokens.tokens_lost(splits.training().texts)
        if lost.any():
            yield (
                f"training read only {tokens.max_length} tokens of {np.count_nonzero(lost)} "
                f"texts (data.max_length), losing {lost.sum()} of {lengths.sum()} tokens; "
                "predictions read every token"
            )


def _score_warnings(scores: Mapping[str, Any]) -> Iterator[str]:
    if not scores["held_out"]:
        yield "too few different texts to hold any out: the scores are on training texts"
    if "balanced_accuracy" not in scores["model"]:
        return
    # The stopping point was the best of many, so chance alone clears one standard error.
    ours, chance = scores["model"]["balanced_accuracy"], scores["constant"]["balanced_accuracy"]
    margin = min(2 * (chance * (1 - chance) / scores["texts"]) ** 0.5, (1 - chance) / 2)
    if ours <= chance + margin:
        yield (
            "the model has learnt little or nothing: it is not clearly better than a constant "
            "answer. Check the labels, add texts or, if a class is rare, use balanced class weights"
        )
