"""The classify task: fit a sequence model on one set of long texts, and score it."""

import dataclasses
import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.config import validate
from lengthxfer.data.splits import TaskData
from lengthxfer.data.task_splits import check_set, has_own_test, load_holdout_data
from lengthxfer.fitting.fit import Folder, build_method, fit
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.methods.registry import check_can_save, check_method
from lengthxfer.tasks import scores
from lengthxfer.tasks.corpus import refuse_pretraining_on
from lengthxfer.tasks.workdir import Workdir

_log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Folder, *, save_model: bool = False) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    if save_model:
        check_can_save(config.model.name)
    workdir = Workdir(folder, config.to_dict())
    data = load_data(config)
    if config.data.score_on == "test" and not has_own_test(config.data.name, config.data.variant):
        refuse_pretraining_on(data.scored.texts, config.data.name, config.model.pretrained)
    _log.info("%s; workdir %s", data.description, folder)
    method = build_method(config, data.splits, folder)
    with workdir.claim(data.checksums | dict(method.checksums)):
        results = workdir.results()
        if save_model or not results:
            model = fit(config, data.splits, folder, method=method)
            results = results or _score(config, model, data, workdir)
            if save_model:
                workdir.save_model(model)
    return results


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_method(config)
    check_set(config.data.name, config.data.variant)


def load_data(config: ConfigDict) -> TaskData:
    return load_holdout_data(**{key: x for key, x in config.data.items() if key != "max_length"})


def _score(
    config: ConfigDict, model: Classifier, data: TaskData, workdir: Workdir
) -> dict[str, Any]:
    """Scores texts cut to `data.max_length`, as the paper does, and counts what that loses."""
    splits = {
        "training": data.splits.training(),
        "validation": data.splits.validation(),
        "scored": data.scored,
    }
    cuts, lost_of_scored = {}, np.zeros(len(data.scored.texts))
    if isinstance(scorer := model.scorer, SequenceScorer):  # The others have no limit.
        truncating = dataclasses.replace(scorer, truncate=config.model.long_texts)
        model = dataclasses.replace(model, scorer=truncating)
        cuts = {name: scorer.tokens.tokens_lost(each.texts) for name, each in splits.items()}
        lost_of_scored = cuts["scored"][0]
    fold, predictions = scores.score_fold(model, data.scored.texts, data)
    workdir.write(scores.PREDICTIONS, predictions)
    about_data = {"variant": data.variant, "description": data.description}
    summary = {
        "data": about_data | {"classes": model.classes},
        "truncation": {name: _truncation(*cut) for name, cut in cuts.items()},
        "scored_cut": "".join("1" if lost else "0" for lost in lost_of_scored),
    }
    return workdir.finish(scores.combine_folds([fold], data) | summary, model.history)


def _truncation(lost: np.ndarray, lengths: np.ndarray) -> dict[str, int]:
    return {
        "texts": len(lengths),
        "texts_cut": int(np.count_nonzero(lost)),
        "tokens": int(lengths.sum()),
        "tokens_cut": int(lost.sum()),
        "longest_cut": int(lost.max()),
    }
