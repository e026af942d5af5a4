"""The classify task: fit a sequence model on one set of long texts, and score it."""

import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.config import validate
from lengthxfer.data.holdout_splits import check_set, load_holdout_data
from lengthxfer.data.splits import TaskData
from lengthxfer.fitting.fit import Folder, build_method, fit
from lengthxfer.inference.model import TrainedModel
from lengthxfer.methods.table import METHODS, check_can_save, check_method
from lengthxfer.tasks import scores
from lengthxfer.tasks.task_corpus import refuse_pretraining_on
from lengthxfer.tasks.workdir import Workdir

_log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Folder, *, save_model: bool = False) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    if save_model:
        check_can_save(config)
    workdir = Workdir(folder, config)
    data = load_holdout_data(config)
    refuse_pretraining_on(data.scored.texts, config)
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


def _score(
    config: ConfigDict, model: TrainedModel, data: TaskData, workdir: Workdir
) -> dict[str, Any]:
    """Scores texts cut to `data.max_length`, as the paper does, and counts what that loses."""
    reads_all = METHODS[config.model.name].is_baseline
    options = {} if reads_all else {"truncate": config.model.long_texts}
    fold, predictions = scores.score_fold(model, data.scored.texts, data, **options)
    workdir.write(scores.PREDICTIONS, predictions)
    splits = {
        "training": data.splits.training(),
        "validation": data.splits.validation(),
        "scored": data.scored,
    }
    cuts = {
        k: model.network.tokens.tokens_lost(x.texts) for k, x in splits.items() if not reads_all
    }
    lost_of_scored = np.zeros(len(data.scored.texts)) if reads_all else cuts["scored"][0]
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
