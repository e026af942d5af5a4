"""The transfer task: train on folds of one length, then score texts of another."""

import logging
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import ENGLISH_VECTORS, check_choice, validate, warn_of_unused
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.data.own_files import check_name
from lengthxfer.data.splits import TransferData, load_transfer_data
from lengthxfer.data.vectors import open_vectors
from lengthxfer.data.vocabulary import EncodedTexts, encode_texts
from lengthxfer.errors import UserError
from lengthxfer.evaluation.published import published_scores
from lengthxfer.tasks import export, scores
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.methods import METHODS
from lengthxfer.tasks.workdir import Folder, Workdir

_MECHANISMS = (
    "model.joint_training",
    "model.prediction_regularization",
    "model.stepwise_pretraining",
)
_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_choice("model.name", config.model.name, METHODS)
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
        if not REVIEW_SETS[name].is_english and config.model.vectors == ENGLISH_VECTORS:
            raise UserError(f"{name} needs multilingual model.vectors; start from --config={name}")
    if config.train.steps is not None and config.train.steps < config.train.folds:
        raise UserError(
            f"train.steps={config.train.steps} leaves some of the {config.train.folds} folds "
            "without a step; raise it or lower train.folds"
        )


def run(
    config: ConfigDict, folder: Folder, on: Sequence[Any] = (), *, save_model: bool = False
) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds.

    `save_model` also saves the first fold's model.
    """
    check(config)
    workdir = Workdir(folder, config, on)
    warn_of_unused(config, () if config.model.name == "letranets" else _MECHANISMS)
    raw = config.data.name not in REVIEW_SETS
    vectors = open_vectors(config.model.vectors, config.model.embedding_size, raw=raw)
    data = load_transfer_data(**config.data)
    _log.info(
        "%d source texts; scoring %d %s texts; workdir %s",
        *(len(data.source.texts), len(data.scored.texts), config.data.score_on, folder),
    )
    texts = encode_texts(data.source.texts, data.scored.texts, vectors, config.seed, raw=raw)
    labels = data.source.labels
    folds = Folds(
        config, texts.source, labels, len(data.classes), texts.source_table, workdir.devices
    )
    with workdir.claim(data.checksums | vectors.checksums()):
        results = workdir.results() or _run_folds(config, folds, texts, data, workdir)
        if save_model:
            params = folds.train(0, workdir.path / "fold_0").params  # Only restores it.
            parts = export.transfer_parts(folds.model, params, texts, vectors, pretokenised=not raw)
            workdir.save_model(export.trained_model(*parts, config, data.classes, labels))
    return results


def _run_folds(
    config: ConfigDict, folds: Folds, texts: EncodedTexts, data: TransferData, workdir: Workdir
) -> dict[str, Any]:
    """On resuming, a finished fold is only restored and scored again."""
    task, ratings = config.data, config.data.labels == "fine"
    results: list[dict[str, Any]] = []
    resumed_from_step, earlier_seconds = 0, 0.0
    for fold in range(config.train.folds):
        trained = folds.train(fold, workdir.path / f"fold_{fold}")
        if trained.resumed_from_step:
            resumed_from_step = sum(each["steps"] for each in results) + trained.resumed_from_step
            earlier_seconds += trained.earlier_seconds
        heads = folds.predict(trained.params, texts.unseen_table, texts.scored)
        workdir.write(f"fold_{fold}/{scores.PREDICTIONS}", scores.predictions_record(heads))
        results.append(scores.score_fold(heads, data.scored.labels, trained, ratings=ratings))

    published = published_scores(config.model.name, task.name, task.direction, task.labels)
    summary = scores.combine_folds(results, data.scored.labels, ratings=ratings) | {
        "published": published if task.target in ("", task.name) else {},
        "resumed_from_step": resumed_from_step,
        "initialised_from": None,
        "fast_path": folds.trainer.fast_path,
    }
    return workdir.finish(summary, earlier_seconds)
