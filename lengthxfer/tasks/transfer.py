"""The transfer task: train on folds of one length, then score texts of another."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import (
    ENGLISH_ENCODER,
    ENGLISH_VECTORS,
    NUM_FOLDS,
    check_choice,
    validate,
    warn_of_unused,
)
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.data.own_files import check_name
from lengthxfer.data.splits import TransferData, load_transfer_data, stratified_folds
from lengthxfer.errors import UserError
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.calibration import Calibration
from lengthxfer.tasks import calibrating, comparisons, export, scores, shared_training
from lengthxfer.tasks.comparisons import COMPARISONS, Setting
from lengthxfer.tasks.folds import Folds, System
from lengthxfer.tasks.methods import METHODS, check_source
from lengthxfer.tasks.readers import CNN_KEYS, open_reader
from lengthxfer.tasks.workdir import Folder, Workdir
from lengthxfer.training.stages import ANSWER

_MECHANISMS = (
    "model.joint_training",
    "model.prediction_regularization",
    "model.stepwise_pretraining",
)
_ENGLISH_MODELS = (ENGLISH_VECTORS, ENGLISH_ENCODER)
_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_choice("model.name", config.model.name, [*METHODS, *COMPARISONS])
    check_source(config)
    comparisons.check(config)
    names = {
        key: config.data[key] for key in ("name", "target") if key == "name" or config.data[key]
    }
    for key, name in names.items():
        check_name(f"data.{key}", name, REVIEW_SETS)
    if files := [name for name in names.values() if name not in REVIEW_SETS]:
        if len(files) < 2:
            raise UserError("files of your own must stand in for both data.name and data.target")
        if config.data.score_on == "dev":
            raise UserError("data.score_on=dev needs a named set; give a dev file as data.target")
    for name in () if files else names.values():
        if config.data.labels == "fine" and not REVIEW_SETS[name].has_ratings:
            raise UserError(f"{name} has no five-class labels; use data.labels=polarity")
        key, start = (
            ("pretrained", f"{name}_best") if config.model.pretrained else ("vectors", name)
        )
        if not REVIEW_SETS[name].is_english and config.model[key] in _ENGLISH_MODELS:
            raise UserError(f"{name} needs multilingual model.{key}; start from --config={start}")
    _check_calibration(config, own_files=bool(files))
    if config.train.steps is not None and config.train.steps < config.train.folds:
        raise UserError(
            f"train.steps={config.train.steps} leaves some of the {config.train.folds} folds "
            "without a step; raise it or lower train.folds"
        )


def _check_calibration(config: ConfigDict, *, own_files: bool) -> None:
    calibrating.check(config)
    data, needs_pool = config.data, config.model.calibration == "unlabeled"
    is_scl = config.model.name in COMPARISONS and COMPARISONS[config.model.name].needs_target_pool
    if bool(data.unlabeled) != (own_files and (needs_pool or is_scl)):
        raise UserError(
            "data.unlabeled goes with files of your own and SCL or model.calibration=unlabeled, "
            "which need it; a named set brings its own unlabelled texts"
        )
    is_in_channel = data.direction == "long_to_long" and data.target in ("", data.name)
    if needs_pool and is_in_channel:
        raise UserError(
            "the unlabelled long texts are the training texts; use model.calibration=none"
        )


def run(
    config: ConfigDict,
    folder: Folder,
    on: Sequence[Any] = (),
    *,
    save_model: bool = False,
    borrow: bool = False,
) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds.

    `save_model` also saves the first fold's model. `borrow` takes finished folds from the local
    workdirs beside this one, where they trained alike.
    """
    check(config)
    comparison, raw = COMPARISONS.get(config.model.name), config.data.name not in REVIEW_SETS
    if comparison and save_model:
        raise UserError(f"{config.model.name} is for comparison alone, and can't be saved")
    workdir = Workdir(folder, config, on)
    warn_of_unused(config, () if config.model.name == "letranets" else _MECHANISMS)
    reader = open_reader(config, raw=raw) if not comparison or comparison.has_cnn else None
    warn_of_unused(config, () if reader else CNN_KEYS[1:])
    data = load_transfer_data(**config.data)
    calibrating.check(config, len(data.classes))
    comparisons.check_data(config, data.source.texts, len(data.classes))
    _log.info(
        "%d source texts; scoring %d %s texts; workdir %s",
        *(len(data.source.texts), len(data.scored.texts), config.data.score_on, folder),
    )
    labels = data.source.labels
    splits = stratified_folds(labels, NUM_FOLDS, config.seed)
    with workdir.claim(data.checksums | (reader.checksums if reader else {})):
        results = workdir.results()
        if results and not save_model:
            return results
        texts = data.scored.texts + calibrating.pool_sample(config, data.pool)
        if comparison:
            inputs = data.source, data.source_pool, data.pool, splits, len(data.classes)
            system = comparison.make(Setting(config, *inputs, workdir.devices, reader, raw), texts)
            return _run_folds(config, system, system.others, data, workdir)
        assert reader
        if borrow:
            key = shared_training.training_key(config, data.source, reader.checksums)
            shared_training.borrow_folds(Path(workdir.path), key, config.train.folds)
        source, others = reader.read(data.source.texts, texts)
        folds = Folds(
            config, reader, source, labels, len(data.classes), workdir.devices, splits=splits
        )
        results = results or _run_folds(config, folds, others, data, workdir)
        if save_model:
            params = folds.train(0, workdir.path / "fold_0").params  # Only restores it.
            fitted = results["folds"][0].get("calibration")
            model = export.trained_model(
                folds.model,
                *reader.standalone(params),
                config=config,
                classes=data.classes,
                labels=labels,
                calibration=Calibration.from_record(fitted) if fitted else None,
            )
            workdir.save_model(model)
    return results


def _run_folds(
    config: ConfigDict,
    folds: System,
    others: Sequence[Any],
    data: TransferData,
    workdir: Workdir,
) -> dict[str, Any]:
    """`others` are the scored texts, then any to calibrate on. No step is taken twice."""
    scored, pool = others[: len(data.scored.texts)], others[len(data.scored.texts) :]
    task, ratings = config.data, config.data.labels == "fine"
    results: list[dict[str, Any]] = []
    resumed_from_step, earlier_seconds = 0, 0.0
    for fold in range(config.train.folds):
        trained = folds.train(fold, workdir.path / f"fold_{fold}")
        if trained.resumed_from_step:
            resumed_from_step = sum(each["steps"] for each in results) + trained.resumed_from_step
            earlier_seconds += trained.earlier_seconds
        calibration, warning = calibrating.calibrate(
            config, folds, fold, trained.params, pool, ratings=ratings
        )
        if warning:
            _log.warning("warning: %s", warning)
        heads, calibrated = folds.predict(trained.params, scored), {}
        if calibration:
            calibrated = {
                "calibration": dataclasses.asdict(calibration),
                "uncalibrated": metrics.score(heads[ANSWER], data.scored.labels, ratings=ratings),
            }
            heads[ANSWER] = calibration(heads[ANSWER])
        workdir.write(f"fold_{fold}/{scores.PREDICTIONS}", scores.predictions_record(heads))
        results.append(
            scores.score_fold(heads, data.scored.labels, trained, ratings=ratings) | calibrated
        )

    paper_model = "letranets" if config.model.pretrained else config.model.name  # Its best.
    published = published_scores(paper_model, task.name, task.direction, task.labels)
    summary = scores.combine_folds(results, data.scored, ratings=ratings) | {
        "published": published if task.target in ("", task.name) else {},
        "resumed_from_step": resumed_from_step,
        "initialised_from": config.model.pretrained or None,
        "fast_path": folds.fast_path,
    }
    return workdir.finish(summary, earlier_seconds)
