"""Training one model on a user's texts, with the transfer or the classify task's own code."""

import contextlib
import dataclasses
import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.baselines.tfidf import tfidf_classifier
from lengthxfer.batching.parts import into_parts
from lengthxfer.data.classes import are_consecutive_numbers
from lengthxfer.data.labelled import LabelledTexts
from lengthxfer.data.training_set import TrainingSet
from lengthxfer.evaluation import metrics
from lengthxfer.inference.model import TrainedModel
from lengthxfer.storage import cache_folder, fingerprint
from lengthxfer.tasks import calibrating, classify, export
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.readers import open_reader
from lengthxfer.tasks.sequence_methods import RECIPES
from lengthxfer.text.sentences import normalise
from lengthxfer.training.devices import Devices

_MOST_CHARACTERS_FOR_NGRAMS = 4_000_000
_OpenScratch = Callable[[Mapping[str, str]], epath.Path]  # Takes the checksums of outside files.


def fit(
    config: ConfigDict,
    data: TrainingSet,
    unlabelled: Sequence[str],
    save: Callable[[TrainedModel], None] = lambda _: None,
) -> TrainedModel:
    """The model, with its validation scores and any warnings in `about`.

    Its checkpoints stay until `save` has returned, so a failure before that loses no training.
    """
    devices = Devices(tuple(jax.local_devices()), config.train.parallel, config.train.accumulation)
    with contextlib.ExitStack() as stack:

        def scratch(checksums: Mapping[str, str]) -> epath.Path:
            return stack.enter_context(_scratch(config, data, checksums))

        if config.task == "transfer":
            model = _transfer(config, data, unlabelled, devices, scratch)
        else:
            model = _classify(config, data, devices, scratch)
        # The calibration is for texts of the other length.
        scores = _validation_scores(dataclasses.replace(model, calibration=None), data)
        warnings = [*model.about.get("warnings", []), *_warnings(scores)]
        model.about.update(validation=scores, warnings=warnings)
        save(model)
    return model


def _transfer(
    config: ConfigDict,
    data: TrainingSet,
    unlabelled: Sequence[str],
    devices: Devices,
    scratch: _OpenScratch,
) -> TrainedModel:
    reader, both = open_reader(config, raw=True), data.training + data.validation
    in_any_order = sorted(normalise(text).strip() for text in unlabelled)
    source, pool = reader.read(both.texts, calibrating.pool_sample(config, in_any_order))
    parts, owners = into_parts(source)
    held_out = owners >= len(data.training.texts)
    folds = Folds(
        config,
        reader,
        parts,
        both.labels[owners],
        len(data.classes),
        devices,
        splits=[(np.flatnonzero(~held_out), np.flatnonzero(held_out))],
        class_weights=data.class_weights,
    )
    params = folds.train(0, scratch(reader.checksums)).params
    ratings = None if are_consecutive_numbers(data.classes) else False
    calibration, warning = calibrating.calibrate(
        config, folds, 0, params, into_parts(pool)[0], ratings=ratings
    )
    model = export.trained_model(
        folds.model,
        *reader.standalone(params),
        config=config,
        classes=data.classes,
        labels=both.labels,
        calibration=calibration,
    )
    model.about["warnings"] = [warning] if warning else []
    return model


def _classify(
    config: ConfigDict, data: TrainingSet, devices: Devices, scratch: _OpenScratch
) -> TrainedModel:
    classify.check_model(config)
    recipe = RECIPES[config.model.name](config)
    recipe.prepare(data.training.texts, len(data.classes))
    job = classify.Job(config, recipe, scratch(recipe.checksums), devices)
    params = job.train(data.training, data.validation, data.class_weights).params
    labels = (data.training + data.validation).labels
    method, cut = job.method, job.cuts["training"]
    model = export.trained_model(
        method.model, params, method.tokens, config=config, classes=data.classes, labels=labels
    )
    if cut["texts_cut"]:
        model.about["warnings"] = [
            f"training read only {config.data.max_length} tokens of {cut['texts_cut']} "
            f"texts (data.max_length), losing {cut['tokens_cut']} of {cut['tokens']} tokens; "
            "predictions read every token"
        ]
    return model


@contextlib.contextmanager
def _scratch(
    config: ConfigDict, data: TrainingSet, checksums: Mapping[str, str]
) -> Iterator[epath.Path]:
    """A folder for checkpoints, which stays only after a failure, to be continued."""
    digest = hashlib.sha256(data.class_weights.tobytes())
    for split in data.training, data.validation:
        digest.update(split.labels.tobytes())
        for text in split.texts:
            digest.update(hashlib.sha256(text.encode()).digest())
    key = fingerprint([lengthxfer.__version__, config.to_dict(), checksums, digest.hexdigest()])
    folder = cache_folder() / "training" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        yield epath.Path(folder)
        shutil.rmtree(folder)


def _validation_scores(model: TrainedModel, data: TrainingSet) -> dict[str, Any]:
    """Of the model as it will be used, beside two yardsticks on the same texts."""
    texts, labels = data.validation.texts, data.validation.labels
    commonest = np.bincount(data.training.labels).argmax()
    answers = {
        "model": model.probabilities(texts).argmax(axis=1),
        "constant": np.full(len(labels), commonest),
        "tfidf": _tfidf_answers(data.training, texts, data.class_weights),
    }
    return {"texts": len(labels), "held_out": data.is_held_out} | {
        name: {
            "accuracy": float(np.mean(each == labels)),
            "balanced_accuracy": metrics.balanced_accuracy(each, labels),
        }
        for name, each in answers.items()
    }


def _tfidf_answers(
    training: LabelledTexts, texts: Sequence[str], weights: np.ndarray
) -> np.ndarray:
    is_small = sum(map(len, training.texts)) <= _MOST_CHARACTERS_FOR_NGRAMS
    tfidf = tfidf_classifier(characters=is_small)
    tfidf.set_params(logisticregression__class_weight=dict(enumerate(weights)))
    return np.asarray(tfidf.fit(training.texts, training.labels).predict(texts))


def _warnings(scores: Mapping[str, Any]) -> Iterator[str]:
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
