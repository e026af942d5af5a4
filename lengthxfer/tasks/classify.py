"""The classify task: fit a sequence model on one set of long texts, and score it."""

import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.config import validate
from lengthxfer.data.holdout_splits import load_holdout_data
from lengthxfer.data.own_files import check_name
from lengthxfer.data.splits import TaskData
from lengthxfer.data.text_sets import TEXT_SETS
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import Folder, build_method, fit
from lengthxfer.inference.model import TrainedModel
from lengthxfer.keys import one_of
from lengthxfer.methods.table import check_method
from lengthxfer.tasks import scores
from lengthxfer.tasks.workdir import Workdir

_log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Folder, *, save_model: bool = False) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    workdir = Workdir(folder, config)
    data = load_holdout_data(config)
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
    name, variant = config.data.name, config.data.variant
    check_name("data.name", name, TEXT_SETS)
    if variant and name not in TEXT_SETS:
        raise UserError("data.variant applies to named sets, not to a file of your own")
    if variant:
        one_of(TEXT_SETS[name].variants).check("data.variant", variant)


def _score(
    config: ConfigDict, model: TrainedModel, data: TaskData, workdir: Workdir
) -> dict[str, Any]:
    """Scores texts cut to `data.max_length`, as the paper does, and counts what that loses."""
    fold, predictions = scores.score_fold(
        model, data.scored.texts, data, truncate=config.model.long_texts
    )
    workdir.write(scores.PREDICTIONS, predictions)
    splits = {
        "training": data.splits.training(),
        "validation": data.splits.validation(),
        "scored": data.scored,
    }
    cuts = {name: model.network.tokens.tokens_lost(each.texts) for name, each in splits.items()}
    about_data = {"variant": data.variant, "description": data.description}
    summary = {
        "data": about_data | {"classes": model.classes},
        "truncation": {name: _truncation(*cut) for name, cut in cuts.items()},
        "scored_cut": "".join("1" if lost else "0" for lost in cuts["scored"][0]),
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
