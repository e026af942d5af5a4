"""The transfer task: for each fold, fit on texts of one length, and score texts of another."""

import logging
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer.calibration.calibrate import calibrate
from lengthxfer.config import validate
from lengthxfer.data.named_sets import REVIEW_SETS
from lengthxfer.data.own_sets import REGISTERED, check_name
from lengthxfer.data.splits import TaskData
from lengthxfer.data.task_splits import load_transfer_data
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import score
from lengthxfer.evaluation.predictions import PREDICTION
from lengthxfer.evaluation.published import published_scores
from lengthxfer.fitting.fit import Folder, build_method, fit
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.inference.classifier import Classifier
from lengthxfer.keys import ENGLISH_ENCODER, ENGLISH_VECTORS, has_short_source
from lengthxfer.methods.baselines import linear
from lengthxfer.methods.method import Method, target_of
from lengthxfer.methods.registry import METHODS, check_can_save, check_method
from lengthxfer.tasks import scores
from lengthxfer.tasks.workdir import Workdir
from lengthxfer.text.sentences import SPLITTER_VERSION
from lengthxfer.training.progress import History

_FOR_SCORING = (
    *("data.target", "data.direction", "data.score_on", "data.unlabeled"),
    *("model.calibration", "model.target_shares"),
)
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
        check_can_save(config.model.name)
    workdir = Workdir(folder, config.to_dict())
    data = load_data(config, workdir.splitter_version)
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
                workdir.reuse_folds(_training_key(config, data, method), config.train.folds)
            results = _fit_and_score(config, data, method, workdir, compare and not is_baseline)
        if save_model:  # The training has finished, so `fit` only restores it.
            workdir.save_model(fit(config, data.splits, workdir.path / "fold_0", 0, method))
    return results


def load_data(config: ConfigDict, splitter: int = SPLITTER_VERSION) -> TaskData:
    return load_transfer_data(**config.data, seed=config.seed, splitter=splitter)


def _training_key(config: ConfigDict, data: TaskData, method: Method) -> str:
    """Returns a key that is equal for runs which differ only in what they score.

    The texts count, since a run drops those that it will score.
    """
    ignored = [*_FOR_SCORING, *(["train.folds"] if config.train.steps is None else [])]
    texts = data.splits.training_fingerprint(), data.splits.segmenter.version
    record = RunRecord.of(config.to_dict(), method.checksums)
    return record.key(texts, has_short_source(config.data.direction), ignoring=ignored)


def _fit_and_score(
    config: ConfigDict, data: TaskData, method: Method, workdir: Workdir, compare: bool
) -> dict[str, Any]:
    texts, folds, history = data.splits.for_scorer(data.scored.texts), [], History()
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
    config: ConfigDict, data: TaskData, fold: int, model: Classifier
) -> dict[str, dict[str, float]]:
    """Scores TF-IDF on a fold and, for a CNN that read no unlabelled texts, their calibration."""
    splits, texts = data.splits, data.splits.for_scorer(data.scored.texts)
    baseline = linear.tfidf(config, splits, None).train(fold, epath.Path()).scorer
    found, target = {"tfidf": baseline.predict(texts).heads[PREDICTION]}, target_of(config)
    crosses_lengths = target.direction in ("short_to_long", "long_to_short")
    is_plain = target.texts != "unlabeled" and not config.model.pretrained
    if model.held_out and crosses_lengths and is_plain:
        with_pool = calibrate(model.held_out, splits, fold, target._replace(texts="unlabeled"))
        if with_pool.calibration:
            found["calibrated"] = with_pool.calibration(model.uncalibrated().probabilities(texts))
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
    data, train = config.data, config.train
    source, target = data.name, data.target or data.name
    check_name("data.name", source, [*REVIEW_SETS, *REGISTERED])
    check_name("data.target", target, [*REVIEW_SETS, *REGISTERED])
    has_own_files = source not in REVIEW_SETS and source not in REGISTERED
    are_alike = all((source in sets) == (target in sets) for sets in (REVIEW_SETS, REGISTERED))
    if not are_alike or (has_own_files and not data.target):
        raise UserError("data of your own must stand in for both data.name and data.target")
    if has_own_files and data.score_on == "dev":
        raise UserError("data.score_on=dev needs a named set; give a dev file as data.target")
    if source in REVIEW_SETS:
        _check_named_sets(config)
    pool = "needed" if config.model.calibration == "unlabeled" else METHODS[config.model.name].pool
    is_unused = data.unlabeled and not (has_own_files and pool)
    if is_unused or (has_own_files and pool == "needed" and not data.unlabeled):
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


def _check_named_sets(config: ConfigDict) -> None:
    data, model = config.data, config.model
    for name in data.name, data.target or data.name:
        if data.labels == "fine" and not REVIEW_SETS[name].has_ratings:
            raise UserError(f"{name} has no five-class labels; use data.labels=polarity")
        key, start = ("pretrained", f"{name}_best") if model.pretrained else ("vectors", name)
        if not REVIEW_SETS[name].is_english and model[key] in (ENGLISH_VECTORS, ENGLISH_ENCODER):
            raise UserError(f"{name} needs multilingual model.{key}; start from --config={start}")
