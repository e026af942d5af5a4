"""How a model on a user's texts does on its validation texts, beside two baselines."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import recall_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.inference.model import TrainedModel
from lengthxfer.inference.networks import SequenceNetwork
from lengthxfer.methods.baselines.linear import tfidf_classifier

# Logistic regression holds some 25 numbers for each feature and class; a linear SVM holds one.
_MAX_CLASSES_FOR_REGRESSION = 20
_MAX_CHARACTERS_TIMES_CLASSES = 8_000_000  # For character n-grams.
_MAX_SVM_WEIGHTS = 20_000_000


def add_report(model: TrainedModel, splits: Splits) -> None:
    """Adds the scores to `model.about`, with any warnings on them."""
    training, validation, target = splits.training(), splits.validation(), splits.target
    probabilities = model.held_out
    if probabilities is None:  # The calibration is for texts of the other length.
        probabilities = model.uncalibrated().probabilities(validation.texts)
    tfidf = _tfidf(training, splits)
    predictions = {
        "model": probabilities > 0.5 if splits.multi_label else probabilities.argmax(axis=1),
        "constant": np.array([_commonest(training.labels)] * len(validation.texts)),
        "tfidf": tfidf.predict(validation.texts),
    }
    scores: dict[str, Any] = {"texts": len(validation.texts)}
    scores["held_out"] = validation.texts != training.texts
    scores |= {name: _scores(validation.labels, each) for name, each in predictions.items()}
    model.about["validation"] = scores
    if target:
        baselines = {
            "constant": np.array([_commonest(target.labels)] * len(target.texts)),
            "tfidf": tfidf.predict(target.texts),
        }
        for name, predicted in baselines.items():
            model.about["target_validation"][name] = _scores(target.labels, predicted)["accuracy"]
    model.about["warnings"] += [*_truncation_warnings(model, splits), *_score_warnings(scores)]


def _commonest(labels: np.ndarray) -> Any:
    """Returns the commonest label, or set of labels."""
    distinct, counts = np.unique(labels, axis=0, return_counts=True)
    return distinct[counts.argmax()]


def _scores(true: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    scores = {"accuracy": np.mean((true == predicted).reshape(len(true), -1).all(axis=1))}
    if true.ndim == 1:
        recall = recall_score(true, predicted, labels=np.unique(true), average="macro")
        return {"accuracy": float(scores["accuracy"]), "balanced_accuracy": float(recall)}
    predicted = predicted.reshape(true.shape).astype(bool)
    right_C, either_C = (true & predicted).sum(axis=0), true.sum(axis=0) + predicted.sum(axis=0)
    scores["micro_f1"] = 2 * right_C.sum() / max(either_C.sum(), 1)
    scores["macro_f1"] = (2 * right_C / either_C.clip(1)).sum() / max((either_C > 0).sum(), 1)
    return {name: float(value) for name, value in scores.items()}


def _tfidf(training: LabelledTexts, splits: Splits) -> Pipeline:
    """Returns the fitted baseline."""
    classes = len(splits.classes)
    if classes <= _MAX_CLASSES_FOR_REGRESSION and not splits.multi_label:
        is_small = sum(map(len, training.texts)) * classes <= _MAX_CHARACTERS_TIMES_CLASSES
        tfidf = tfidf_classifier(characters=is_small)
    else:
        features = TfidfVectorizer(
            token_pattern=r"\w+|\S", sublinear_tf=True, max_features=_MAX_SVM_WEIGHTS // classes
        )
        tfidf = make_pipeline(features, LinearSVC())
    weights = training.weights_or_ones()
    if splits.class_weights is not None:
        weights = weights * splits.class_weights[training.labels]
    if splits.multi_label:
        tfidf.steps[-1] = "svm", OneVsRestClassifier(LinearSVC(class_weight="balanced"))
        with warnings.catch_warnings(action="ignore"):  # A rare label may have been held out.
            return tfidf.fit(training.texts, training.labels.astype(int))
    options = {f"{tfidf.steps[-1][0]}__sample_weight": weights}
    return tfidf.fit(training.texts, training.labels, **options)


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
