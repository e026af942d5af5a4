"""The transfer task: for each fold, fit on texts of one length, and score texts of another."""

import logging
from pathlib import Path
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer.config import validate
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.data.own_files import check_name
from lengthxfer.data.splits import TaskData
from lengthxfer.data.transfer_splits import load_transfer_data
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import score
from lengthxfer.evaluation.predictions import PREDICTION
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.calibration import calibrate, check_calibration
from lengthxfer.fitting.fit import AnyMethod, Folder, build_method, fit
from lengthxfer.inference.model import TrainedModel
from lengthxfer.keys import ENGLISH_ENCODER, ENGLISH_VECTORS
from lengthxfer.methods.baselines import linear
from lengthxfer.methods.table import METHODS, check_can_save, check_method
from lengthxfer.tasks import scores, shared_training
from lengthxfer.tasks.workdir import Workdir
from lengthxfer.training.progress import History

_log = logging.getLogger(__name__)


def run(
    config: ConfigDict,
    folder: Folder,
    *,
    save_model: bool = False,
    reuse_folds: bool = False,
    compare: bool = False,
) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds.

    `save_model` also saves the first fold's model. `reuse_folds` copies finished folds from local
    workdirs beside this one, if their training was the same. `compare` adds the scores of TF-IDF
    and of the calibrated model.
    """
    check(config)
    is_baseline = METHODS[config.model.name].is_baseline
    if save_model:
        check_can_save(config)
    workdir = Workdir(folder, config)
    data = load_transfer_data(config, workdir.splitter_version)
    _log.info(
        "%d source texts; scoring %d %s texts; workdir %s",
        len(data.splits.labelled.texts),
        len(data.scored.texts),
        config.data.score_on,
        folder,
    )
    method = build_method(config, data.splits)
    with workdir.claim(data.checksums | dict(method.checksums)):
        results = workdir.results()
        if not results:
            if reuse_folds and not is_baseline:
                key = shared_training.training_key(config, data.splits, method.checksums)
                shared_training.reuse_folds(Path(workdir.path), key, config.train.folds)
            results = _fit_and_score(config, data, method, workdir, compare and not is_baseline)
        if save_model:  # The training has finished, so `fit` only restores it.
            workdir.save_model(fit(config, data.splits, workdir.path / "fold_0", 0, method))
    return results


def _fit_and_score(
    config: ConfigDict, data: TaskData, method: AnyMethod, workdir: Workdir, compare: bool
) -> dict[str, Any]:
    texts, folds, history = data.splits.segmented(data.scored.texts), [], History()
    for fold in range(config.train.folds):
        model = fit(config, data.splits, workdir.path / f"fold_{fold}", fold, method)
        for warning in model.about["warnings"]:
            _log.warning("warning: %s", warning)
        results, predictions = scores.score_fold(model, texts, data)
        if compare:
            results["compared"] = _compared(config, data, fold, model)
        workdir.write(f"fold_{fold}/{scores.PREDICTIONS}", predictions)
        folds.append(results)
        history = history.followed_by(model.history)
    summary = {"published": _published(config), "fast_path": history.fast_path}
    return workdir.finish(scores.combine_folds(folds, data) | summary, history)


def _compared(
    config: ConfigDict, data: TaskData, fold: int, model: TrainedModel
) -> dict[str, dict[str, float]]:
    """Scores TF-IDF on a fold and, if the model is an uncalibrated CNN, its calibration."""
    splits, texts = data.splits, data.splits.segmented(data.scored.texts)
    baseline, _ = linear.tfidf(config, splits, None).train(fold, epath.Path())
    found = {"tfidf": baseline.predict(texts).heads[PREDICTION]}
    is_cnn = config.model.name != "ensemble" and not config.model.pretrained
    crosses_lengths = config.data.direction in ("short_to_long", "long_to_short")
    if is_cnn and crosses_lengths and config.model.calibration == "none":
        with_pool = config.copy_and_resolve_references()
        with_pool.model.calibration = "unlabeled"
        if calibration := calibrate(with_pool, splits, fold, model)[0]:
            found["calibrated"] = calibration(model.probabilities(texts))
    ratings = bool(splits.ratings)
    return {name: score(x, data.scored.labels, ratings=ratings) for name, x in found.items()}


def _published(config: ConfigDict) -> dict[str, float]:
    """Returns the paper's scores. A pretrained encoder is set beside its best, LeTraNets."""
    data = config.data
    if data.target not in ("", data.name):
        return {}
    model = "letranets" if config.model.pretrained else config.model.name
    return published_scores(model, data.name, data.direction, data.labels)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_method(config)
    check_calibration(config)
    data, train = config.data, config.train
    check_name("data.name", data.name, REVIEW_SETS)
    check_name("data.target", data.target or data.name, REVIEW_SETS)
    has_own_files = data.name not in REVIEW_SETS or (data.target or data.name) not in REVIEW_SETS
    if has_own_files:
        _check_own_files(config)
    else:
        _check_named_sets(config)
    needs_unlabelled = (
        config.model.calibration == "unlabeled" or METHODS[config.model.name].needs_unlabelled
    )
    may_use_unlabelled = has_own_files and config.model.name == "ensemble" and data.unlabeled
    if bool(data.unlabeled) != (has_own_files and needs_unlabelled) and not may_use_unlabelled:
        raise UserError(
            "data.unlabeled goes with files of your own and SCL or model.calibration=unlabeled, "
            "which need it; a named set brings its own unlabelled texts"
        )
    is_in_channel = data.direction == "long_to_long" and data.target in ("", data.name)
    if config.model.calibration == "unlabeled" and is_in_channel:
        raise UserError(
            "the unlabelled long texts are the training texts; use model.calibration=none"
        )
    if train.steps is not None and train.steps < train.folds:
        raise UserError(
            f"train.steps={train.steps} leaves some of the {train.folds} folds "
            "without a step; raise it or lower train.folds"
        )


def _check_own_files(config: ConfigDict) -> None:
    data = config.data
    if data.name in REVIEW_SETS or not data.target or data.target in REVIEW_SETS:
        raise UserError("files of your own must stand in for both data.name and data.target")
    if data.score_on == "dev":
        raise UserError("data.score_on=dev needs a named set; give a dev file as data.target")


def _check_named_sets(config: ConfigDict) -> None:
    data, model = config.data, config.model
    for name in data.name, data.target or data.name:
        if data.labels == "fine" and not REVIEW_SETS[name].has_ratings:
            raise UserError(f"{name} has no five-class labels; use data.labels=polarity")
        key, start = ("pretrained", f"{name}_best") if model.pretrained else ("vectors", name)
        if not REVIEW_SETS[name].is_english and model[key] in (ENGLISH_VECTORS, ENGLISH_ENCODER):
            raise UserError(f"{name} needs multilingual model.{key}; start from --config={start}")
