"""Training one model on a user's texts and validating it, for the estimator and the command."""

import contextlib
import dataclasses
import functools
import shutil
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
import numpy as np
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import used_keys
from lengthxfer.data.own_splits import ClassWeights, OwnTexts, split_own_texts
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.predictions import predicted_labels, same_labels
from lengthxfer.fitting import names_alone, presets
from lengthxfer.fitting.fit import build_method, fit
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.methods.baselines.linear import fit_tfidf
from lengthxfer.methods.registry import METHODS
from lengthxfer.storage import cache_folder

_OF_CLASSES = ("accuracy", "balanced_accuracy", "rmse")
_OF_LABEL_SETS = ("accuracy", "micro_f1", "macro_f1")


@dataclasses.dataclass(frozen=True)
class Plan:
    """What will be trained.

    Attributes:
        choices: A line on each setting that was chosen from the texts.
        arguments: The estimator's arguments as JSON, so that a loaded model can be cloned.
        from_names: No text came with a label, so there is nothing to score the model on.
    """

    config: ConfigDict
    splits: Splits
    choices: list[str]
    warnings: list[str]
    arguments: dict[str, Any]
    from_names: bool = False


def plan(
    own: OwnTexts,
    *,
    preset: str,
    direction: str | None,
    language: str | None,
    class_weight: ClassWeights,
    seed: int,
    overrides: Mapping[str, Any],
    ordinal: bool | None = None,
) -> Plan:
    """Splits the texts, and settles the config that suits them."""
    config = presets.preset_config(preset, direction, {"seed": seed, **overrides})
    given = [*overrides, "data.direction"] if direction else list(overrides)
    name = config.model.name
    features = {
        "multi-label data": own.classes,
        "sample_weight": own.weights,
        "names": own.descriptions or None,
    }
    used = [feature for feature, value in features.items() if value is not None]
    if used and not METHODS[name].takes_any_labels:
        raise UserError(f"{name} can't train on {used[0]}; leave out model.name")
    if "train.balance_classes" in used_keys(config) and config.train.balance_classes:
        class_weight = class_weight or "balanced"
    warnings: list[str]
    from_names = bool(own.descriptions) and not own.texts
    adapt = functools.partial(presets.adapt_to_texts, preset=preset, language=language, given=given)
    if from_names:
        names = names_alone.names_as_splits(own)
        _, *choices = adapt(config, names, names.unlabelled)
        own, ordinal = names_alone.with_labelled_texts(own, config, names), bool(ordinal)
        splits, warnings = split_own_texts(own, class_weight, config.seed, ordinal)[0], []
    else:
        splits, warnings = split_own_texts(own, class_weight, config.seed, ordinal)
        choices = adapt(config, splits, own.texts)
    weights: Any = class_weight
    if isinstance(weights, Mapping):  # JSON's keys would all be strings.
        weights = [[np.asarray(x).item() for x in pair] for pair in weights.items()]
    arguments = {"preset": preset, "direction": direction, "language": language}
    extra = {"class_weight": weights, "random_state": config.seed, "config": overrides or None}
    extra |= {"multi_label": splits.multi_label, "ordinal": ordinal}
    return Plan(config, splits, choices, warnings, arguments | extra, from_names)


@contextlib.contextmanager
def fitted(plan: Plan) -> Iterator[Classifier]:
    """Trains a model. Its checkpoints stay if the block fails, so that a repeat can continue."""
    method = build_method(plan.config, plan.splits)
    record = RunRecord.of(plan.config.to_dict(), method.checksums)
    key = record.key(lengthxfer.__version__, plan.splits.training_fingerprint())
    checkpoints = cache_folder() / "training" / key
    checkpoints.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(checkpoints.with_suffix(".lock")):
        model = fit(plan.config, plan.splits, checkpoints, method=method)
        model.about["estimator"] = plan.arguments
        yield names_alone.less_sure(model) if plan.from_names else model
        if checkpoints.exists():  # A method that takes seconds writes none.
            shutil.rmtree(checkpoints)


def add_report(model: Classifier, splits: Splits) -> None:
    """Adds the scores to `model.about`, with any warnings on them."""
    training, validation, target = splits.training(), splits.validation(), splits.target
    assert model.held_out
    probabilities = model.held_out["validation"]  # The calibration is for the other length.
    tfidf = fit_tfidf(training, splits)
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


def _truncation_warnings(model: Classifier, splits: Splits) -> Iterator[str]:
    if isinstance(model.scorer, SequenceScorer):
        tokens = model.scorer.tokens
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
