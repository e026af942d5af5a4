"""The classify task: train a sequence model on one set of long texts, and score it."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.config import check_choice, validate
from lengthxfer.data.holdout import HoldoutData, load_holdout_data
from lengthxfer.data.sequences import SequenceBatcher
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.data.text_sets import TEXT_SETS
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.objectives.losses import cross_entropy
from lengthxfer.objectives.stages import Stage
from lengthxfer.tasks import scores
from lengthxfer.tasks.sequence_methods import RECIPES, SequenceMethod
from lengthxfer.tasks.workdir import Folder, Workdir
from lengthxfer.training.loop import SCORE, Run, train
from lengthxfer.training.prediction import Predictor
from lengthxfer.training.step import Params
from lengthxfer.training.trainer import Trainer

_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    name = config.model.name
    check_choice("model.name", name, RECIPES)
    check_choice("data.name", config.data.name, TEXT_SETS)
    if config.data.variant:
        check_choice("data.variant", config.data.variant, TEXT_SETS[config.data.name].variants)
    if name != "bert" and config.model.pretrained:
        raise UserError(f"model.pretrained does not apply to model.name={name}; see model.vectors")
    if name == "lstm" and config.model.conv_pool_layers:
        raise UserError("the LSTM with conv-pool layers is model.name=encoder_lstm")


def run(config: ConfigDict, folder: Folder, on: Sequence[Any] = ()) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    workdir = Workdir(folder, config, on)
    recipe = RECIPES[config.model.name](config)
    data = load_holdout_data(**{k: v for k, v in config.data.items() if k != "max_length"})
    _log.info("%s; workdir %s", _describe(config, data)["description"], folder)
    recipe.prepare(data)
    init_key, key = jax.random.split(jax.random.key(config.seed))
    with workdir.claim(data.checksums | recipe.checksums):
        return workdir.results() or _run(
            config, data, recipe.build(workdir, init_key), workdir, key
        )


def _run(
    config: ConfigDict, data: HoldoutData, method: SequenceMethod, workdir: Workdir, key: jax.Array
) -> dict[str, Any]:
    settings, devices, cuts = config.train, workdir.devices, {}

    def batcher(name: str, split: LabelledTexts) -> SequenceBatcher:
        texts, cuts[name] = cut_texts(
            method.encode(split.texts), config.data.max_length, method.frame
        )
        sizes = settings.batch_size, config.data.max_length, devices.shards
        return SequenceBatcher(texts, split.labels, *sizes)

    training = batcher("training", data.training)
    validation = batcher("validation", data.validation).for_prediction()
    steps = min(settings.epochs * training.steps_per_epoch, settings.steps or sys.maxsize)
    stage = Stage("all", {"lone": cross_entropy("lone")}, method.trains)
    predict = Predictor(method.model, devices)

    def validate(params: Params, head: str) -> dict[str, float]:
        return {SCORE: accuracy(predict(params, validation)[head], data.validation.labels)}

    trained = train(
        Trainer(method.model, [stage], method.optimizer(steps), devices),
        Run(
            title=config.model.name,
            folder=workdir.path,
            params=method.params,
            key=key,
            batch=lambda _, step: training.batch(config.seed, step),
            validate=validate,
            validate_every=training.steps_per_epoch,
            most_steps=[steps],
            patience=settings.patience,
            checkpoint_seconds=settings.checkpoint_seconds,
            checksums=method.checksums,
        ),
    )
    heads = predict(trained.params, batcher("scored", data.scored).for_prediction())
    workdir.write(scores.PREDICTIONS, scores.predictions_record(heads))
    labels, ratings = data.scored.labels, TEXT_SETS[config.data.name].ratings
    fold = scores.score_fold(heads, labels, trained, ratings=ratings)
    summary = scores.combine_folds([fold], labels, ratings=ratings) | {
        "data": _describe(config, data),
        "truncation": cuts,
        "resumed_from_step": trained.resumed_from_step,
        "initialised_from": config.model.pretrained or None,
    }
    return workdir.finish(summary, trained.earlier_seconds)


def cut_texts(
    texts: Sequence[np.ndarray], max_length: int, frame: tuple[Sequence[int], Sequence[int]]
) -> tuple[list[np.ndarray], dict[str, int]]:
    """Keeps the start of each text, inside its frame, and counts what that loses."""
    before, after = frame
    room = max_length - len(before) - len(after)
    lengths = np.array([len(text) for text in texts])
    lost = np.maximum(lengths - room, 0)
    counts = {
        "texts": len(texts),
        "texts_cut": int(np.count_nonzero(lost)),
        "tokens": int(lengths.sum()),
        "tokens_cut": int(lost.sum()),
        "longest_cut": int(lost.max()),
    }
    return [np.concatenate([before, text[:room], after]).astype(np.int32) for text in texts], counts


def _describe(config: ConfigDict, data: HoldoutData) -> dict[str, Any]:
    description = TEXT_SETS[config.data.name].variants[data.variant].description
    return {"variant": data.variant, "description": description, "classes": data.classes}
