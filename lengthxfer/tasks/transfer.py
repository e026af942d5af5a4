"""The transfer task: train on folds of one length, then score texts of another."""

import importlib.metadata
import logging
import platform
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.config import check_choice, validate
from lengthxfer.data.benchmark import REVIEW_SETS
from lengthxfer.data.splits import TransferData, load_transfer_data
from lengthxfer.data.vectors import open_vectors
from lengthxfer.data.vocabulary import EncodedTexts, encode_texts
from lengthxfer.errors import UserError
from lengthxfer.evaluation import metrics
from lengthxfer.evaluation.published import published_scores
from lengthxfer.objectives.stages import ANSWER
from lengthxfer.storage import read_record, write_record
from lengthxfer.tasks import workdir
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.methods import METHODS
from lengthxfer.training.devices import Devices, keep_compiled_programs

_PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")
_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_choice("model.name", config.model.name, METHODS)
    for key in ["name", "target"] if config.data.target else ["name"]:
        name = config.data[key]
        check_choice(f"data.{key}", name, REVIEW_SETS)
        if config.data.labels == "fine" and not REVIEW_SETS[name].has_ratings:
            raise UserError(f"{name} has no five-class labels; use data.labels=polarity")
    if config.train.steps is not None and config.train.steps < config.train.folds:
        raise UserError(
            f"train.steps={config.train.steps} leaves some of the {config.train.folds} folds "
            "without a step; raise it or lower train.folds"
        )


def run(config: ConfigDict, folder: Path, on: Sequence[Any] = ()) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds.

    It runs `on` some devices, or else on all.
    """
    started = time.monotonic()
    check(config)
    folder = folder.expanduser()
    workdir.check_free(folder, config)
    data = load_transfer_data(**config.data)
    vectors = open_vectors(config.model.vectors, config.model.embedding_size)
    checksums = data.checksums | vectors.checksums()
    _log.info(
        "%d source texts; scoring %d %s texts; workdir %s",
        *(len(data.source.texts), len(data.scored.texts), config.data.score_on, folder),
    )
    keep_compiled_programs()
    texts = encode_texts(data.source.texts, data.scored.texts, vectors, config.seed)
    devices = Devices(tuple(on or jax.devices()), config.train.parallel)
    folds = Folds(config, texts.source, data.source.labels, data.num_classes, texts.source_table, devices)
    setup_seconds = time.monotonic() - started

    with workdir.claim(folder, config, checksums):
        if (folder / workdir.RESULTS).exists():
            _log.info("This run has finished already.")
            return read_record(folder / workdir.RESULTS, workdir.FORMAT_VERSION)
        fold_results: list[dict[str, Any]] = []
        resumed_from_step = 0
        for fold in range(config.train.folds):
            result, resumed_at = _run_fold(folds, fold, folder / f"fold_{fold}", texts, data)
            if resumed_at:
                resumed_from_step = sum(each["steps"] for each in fold_results) + resumed_at
            fold_results.append(result)
        results = _summarise(config, data, fold_results) | {
            "resumed_from_step": resumed_from_step,
            "initialised_from": None,
            "config": config.to_dict(),
            "checksums": checksums,
            "versions": _versions(),
            "devices": [device.device_kind for device in devices.members],
            "fast_path": folds.trainer.fast_path,
            "wall_seconds": setup_seconds + sum(each["seconds"] for each in fold_results),
        }
        write_record(folder / workdir.RESULTS, workdir.FORMAT_VERSION, results)
    return read_record(folder / workdir.RESULTS, workdir.FORMAT_VERSION)


def _run_fold(
    folds: Folds, fold: int, folder: Path, texts: EncodedTexts, data: TransferData
) -> tuple[dict[str, Any], int]:
    """A fold's scores, and the step it resumed from. A finished fold is only scored again."""
    trained = folds.train(fold, folder)
    started = time.monotonic()
    heads = folds.predict(trained.params, texts.unseen_table, texts.scored)
    answers = heads.pop(ANSWER)
    if not np.isfinite(answers).all():
        raise UserError(f"fold {fold + 1} predicts no finite scores; lower train.learning_rate")
    probabilities = {ANSWER: answers.tolist()} | {name: heads[name].tolist() for name in heads}
    write_record(folder / "predictions.json", workdir.FORMAT_VERSION, probabilities)

    labels, stages = data.scored.labels, trained.progress.finished_stages
    result = metrics.score(answers, labels) | {
        "true_shares": metrics.class_shares(labels, data.num_classes),
        "predicted_shares": metrics.class_shares(answers.argmax(axis=1), data.num_classes),
        "validation_accuracy": stages[-1]["validation_accuracy"],
        "stages": stages,
        "steps": trained.progress.step,
        "seconds": trained.progress.seconds + time.monotonic() - started,
    }
    return result, trained.resumed_from_step


def _summarise(
    config: ConfigDict, data: TransferData, folds: list[dict[str, Any]]
) -> dict[str, Any]:
    constant = metrics.best_constant(data.scored.labels, data.num_classes)
    by_fold = {name: [fold[name] for fold in folds] for name in [*constant, "validation_accuracy"]}
    task = config.data
    published = published_scores(config.model.name, task.name, task.direction, task.labels)
    return {name: statistics.fmean(values) for name, values in by_fold.items()} | {
        "spread": {name: statistics.stdev(by_fold[name]) for name in by_fold if len(folds) > 1},
        "constant": constant,
        "published": published if task.target in ("", task.name) else {},
        "folds": folds,
        "steps": sum(fold["steps"] for fold in folds),
    }


def _versions() -> dict[str, str]:
    ours = {"lengthxfer": lengthxfer.__version__, "python": platform.python_version()}
    return ours | {name: importlib.metadata.version(name) for name in _PACKAGES}
