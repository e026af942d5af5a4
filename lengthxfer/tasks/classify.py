"""The classify task: train a sequence model on one set of long texts, and score it."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.config import check_choice, validate
from lengthxfer.data.holdout import HoldoutData, load_holdout_data
from lengthxfer.data.labelled import LabelledTexts
from lengthxfer.data.own_files import check_name
from lengthxfer.data.text_sets import TEXT_SETS
from lengthxfer.errors import UserError
from lengthxfer.tasks import export, scores
from lengthxfer.tasks.sequence_methods import RECIPES, Recipe
from lengthxfer.tasks.workdir import Folder, Workdir
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import Run, Trained, train
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.prediction import Predictor
from lengthxfer.training.stages import Stage
from lengthxfer.training.step import Params
from lengthxfer.training.trainer import Trainer

_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_model(config)
    check_name("data.name", config.data.name, TEXT_SETS)
    if config.data.variant and config.data.name not in TEXT_SETS:
        raise UserError("data.variant applies to named sets, not to a file of your own")
    if config.data.variant:
        check_choice("data.variant", config.data.variant, TEXT_SETS[config.data.name].variants)


def check_model(config: ConfigDict) -> None:
    name = config.model.name
    check_choice("model.name", name, RECIPES)
    if name != "bert" and config.model.pretrained:
        raise UserError(f"model.pretrained does not apply to model.name={name}; see model.vectors")
    if name != "bert" and config.model.long_texts == "chunks":
        raise UserError("model.long_texts=chunks needs model.name=bert")
    if name == "lstm" and config.model.conv_pool_layers:
        raise UserError("the LSTM with conv-pool layers is model.name=encoder_lstm")


def run(
    config: ConfigDict, folder: Folder, on: Sequence[Any] = (), *, save_model: bool = False
) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    workdir = Workdir(folder, config, on)
    recipe = RECIPES[config.model.name](config)
    data = load_holdout_data(**{k: v for k, v in config.data.items() if k != "max_length"})
    _log.info("%s; workdir %s", data.description, folder)
    recipe.prepare(data.training.texts, len(data.classes))
    with workdir.claim(data.checksums | recipe.checksums):
        results = workdir.results()
        if save_model or not results:
            job = Job(config, recipe, workdir.path, workdir.devices)
            trained = job.train(data.training, data.validation)
            results = results or _score(job, trained, data, workdir)
            if save_model:
                parts = job.method.model, trained.params, job.method.tokens
                model = export.trained_model(
                    *parts, config=config, classes=data.classes, labels=data.training.labels
                )
                workdir.save_model(model)
    return results


class Job:
    """One model's training and predictions.

    Attributes:
        cuts: For each split, counts of what it lost to `data.max_length`.
        is_cut: For each split, which of its texts lost anything.
    """

    def __init__(
        self, config: ConfigDict, recipe: Recipe, folder: epath.Path, devices: Devices
    ) -> None:
        self.config, self._folder, self._devices = config, folder, devices
        init_key, self._key = jax.random.split(jax.random.key(config.seed))
        self.method = recipe.build(folder, init_key)
        self.predict = Predictor(self.method.model, devices)
        self.cuts: dict[str, dict[str, int]] = {}
        self.is_cut: dict[str, list[bool]] = {}

    def batcher(self, name: str, split: LabelledTexts) -> SequenceBatcher:
        tokens = self.method.tokens
        whole, keep_tail = tokens.encode(split.texts), self.config.model.long_texts == "head_tail"
        texts, self.cuts[name] = cut_texts(whole, tokens, keep_tail=keep_tail)
        self.is_cut[name] = [len(text) > tokens.room for text in whole]
        sizes = self.config.train.batch_size, tokens.max_length, self._devices.shards
        return SequenceBatcher(texts, split.labels, *sizes)

    def trainer(self, steps: int) -> Trainer:
        method = self.method
        stage = Stage("all", {"lone": cross_entropy("lone")}, method.trains)
        return Trainer(method.model, [stage], method.optimizer(steps), self._devices)

    def train(
        self, training: LabelledTexts, validation: LabelledTexts, weights: np.ndarray | None = None
    ) -> Trained:
        config, settings, method = self.config, self.config.train, self.method
        batches = self.batcher("training", training)
        held_out = self.batcher("validation", validation).for_prediction()
        steps = min(settings.epochs * batches.steps_per_epoch, settings.steps or sys.maxsize)

        def validate(params: Params, head: str) -> dict[str, float]:
            probabilities = self.predict(params, held_out)[head]
            return scores.validation_metrics(probabilities, validation.labels, weights)

        run = Run(
            title=config.model.name,
            folder=self._folder,
            params=method.params,
            key=self._key,
            batch=lambda _, step: batches.batch(config.seed, step).weighted(weights),
            validate=validate,
            validate_every=batches.steps_per_epoch,
            most_steps=[steps],
            patience=settings.patience,
            checkpoint_seconds=settings.checkpoint_seconds,
            checksums=method.checksums,
        )
        return train(self.trainer(steps), run)


def _score(job: Job, trained: Trained, data: HoldoutData, workdir: Workdir) -> dict[str, Any]:
    heads = job.predict(trained.params, job.batcher("scored", data.scored).for_prediction())
    workdir.write(scores.PREDICTIONS, scores.predictions_record(heads))
    fold = scores.score_fold(heads, data.scored.labels, trained, ratings=data.ratings)
    summary = scores.combine_folds([fold], data.scored, ratings=data.ratings) | {
        "data": {"variant": data.variant, "description": data.description, "classes": data.classes},
        "truncation": job.cuts,
        "scored_cut": "".join("01"[is_cut] for is_cut in job.is_cut["scored"]),
        "resumed_from_step": trained.resumed_from_step,
        "initialised_from": job.config.model.pretrained or None,
    }
    return workdir.finish(summary, trained.earlier_seconds)


def cut_texts(
    texts: Sequence[np.ndarray], tokens: SequenceTokens, *, keep_tail: bool = False
) -> tuple[list[np.ndarray], dict[str, int]]:
    """Keeps the start of each text, inside its frame, and counts what that loses.

    With `keep_tail`, three quarters of the room go to its end (Sun et al., 2019).
    """
    lengths = np.array([len(text) for text in texts])
    lost = np.maximum(lengths - tokens.room, 0)
    counts = {
        "texts": len(texts),
        "texts_cut": int(np.count_nonzero(lost)),
        "tokens": int(lengths.sum()),
        "tokens_cut": int(lost.sum()),
        "longest_cut": int(lost.max()),
    }
    head = tokens.max_length // 4 if keep_tail else tokens.room
    kept = (np.delete(text, slice(head, head + n)) for text, n in zip(texts, lost, strict=True))
    return list(map(tokens.framed, kept)), counts
