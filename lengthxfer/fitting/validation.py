"""How a model on a user's texts does on its validation texts, beside two baselines."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from lengthxfer.data.splits import Splits
from lengthxfer.inference.model import TrainedModel
from lengthxfer.inference.networks import SequenceNetwork
from lengthxfer.methods.baselines.linear import tfidf_classifier

# Logistic regression holds some 25 numbers for each feature and class; a linear SVM holds one.
_MAX_CLASSES_FOR_REGRESSION = 20
_MAX_CHARACTERS_TIMES_CLASSES = 8_000_000  # For character n-grams.
_MAX_SVM_WEIGHTS = 20_000_000


def add_report(model: TrainedModel, splits: Splits) -> None:
    """Adds the scores to `model.about`, with any warnings on them."""
    training, validation = splits.training(), splits.validation()
    labels = validation.labels
    predictions = {
        # The calibration is for texts of the other length.
        "model": model.uncalibrated().probabilities(validation.texts).argmax(axis=1),
        "constant": np.full(len(labels), np.bincount(training.labels).argmax()),
        "tfidf": _tfidf_predictions(splits),
    }
    scores: dict[str, Any] = {"texts": len(labels), "held_out": validation.texts != training.texts}
    for name, predicted in predictions.items():
        recall = recall_score(labels, predicted, labels=np.unique(labels), average="macro")
        accuracy = np.mean(predicted == labels)
        scores[name] = {"accuracy": float(accuracy), "balanced_accuracy": float(recall)}
    model.about["validation"] = scores
    model.about["warnings"] += [*_truncation_warnings(model, splits), *_score_warnings(scores)]


def _tfidf_predictions(splits: Splits) -> np.ndarray:
    training, classes = splits.training(), len(splits.classes)
    if classes <= _MAX_CLASSES_FOR_REGRESSION:
        is_small = sum(map(len, training.texts)) * classes <= _MAX_CHARACTERS_TIMES_CLASSES
        tfidf = tfidf_classifier(characters=is_small)
    else:
        features = TfidfVectorizer(
            token_pattern=r"\w+|\S", sublinear_tf=True, max_features=_MAX_SVM_WEIGHTS // classes
        )
        tfidf = make_pipeline(features, LinearSVC())
    if splits.class_weights is not None:
        tfidf[-1].set_params(class_weight=dict(enumerate(splits.class_weights)))
    return np.asarray(tfidf.fit(training.texts, training.labels).predict(splits.validation().texts))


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
    # The stopping point was the best of many, so chance alone clears one standard error.
    ours, chance = scores["model"]["balanced_accuracy"], scores["constant"]["balanced_accuracy"]
    margin = min(2 * (chance * (1 - chance) / scores["texts"]) ** 0.5, (1 - chance) / 2)
    if ours <= chance + margin:
        yield (
            "the model has learnt little or nothing: it is not clearly better than a constant "
            "answer. Check the labels, add texts or, if a class is rare, use balanced class weights"
        )
