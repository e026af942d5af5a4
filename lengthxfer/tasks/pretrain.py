"""The pretrain task: masked-LM and next-sentence training of BERT on running text."""

import dataclasses
import logging
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.config import check_choice, validate
from lengthxfer.data.batching import Batch
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.data.wordpiece import SpecialTokens, special_tokens
from lengthxfer.errors import UserError
from lengthxfer.models import BertForPretraining
from lengthxfer.objectives.masked_lm import PRETRAINING, held_out_means
from lengthxfer.pretrained import stored
from lengthxfer.tasks.bert_setup import BertSetup
from lengthxfer.tasks.workdir import Folder, Workdir
from lengthxfer.training import hosts
from lengthxfer.training.devices import Devices
from lengthxfer.training.logs import read_metrics
from lengthxfer.training.loop import Run, train
from lengthxfer.training.step import Params, sum_over_shards
from lengthxfer.training.trainer import Trainer

_log = logging.getLogger(__name__)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    check_choice("model.name", config.model.name, ["bert"])
    name = config.data.name
    if name != "books" and not (name and Path(name).expanduser().is_dir()):
        raise UserError(f"data.name must be books or a folder of text files, not {name!r}")


def run(config: ConfigDict, folder: Folder, on: Sequence[Any] = ()) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    from lengthxfer.data.books import Corpus  # TFDS is slow to import.

    check(config)
    workdir, setup = Workdir(folder, config, on), BertSetup(config)
    if config.data.length > setup.max_length:
        raise UserError(f"data.length must not exceed the longest length, {setup.max_length}")
    corpus = Corpus(config.data.name)
    corpus.prepare()
    with workdir.claim(corpus.checksums | setup.checksums):
        return workdir.results() or _run(config, corpus, setup, workdir)


def _run(config: ConfigDict, corpus: Any, setup: BertSetup, workdir: Workdir) -> dict[str, Any]:
    architecture, tokenizer, checksums = setup.vocabulary(
        workdir.path, corpus.passages("train"), corpus.checksums
    )
    training, held_out = (
        TokenStream.cached(corpus.passages(split), tokenizer, key=[corpus.checksums, split])
        for split in ("train", "held_out")
    )
    if min(training.length, held_out.length) < config.data.length:
        raise UserError(
            f"the corpus has {training.length} training and {held_out.length} held-out tokens; "
            f"each needs at least data.length={config.data.length}"
        )
    special, devices = special_tokens(tokenizer), workdir.devices
    plan = _Plan(config, setup.max_length, training, special, devices)
    _log.info(
        "%d training and %d held-out tokens, of %d kinds; %d steps; workdir %s",
        *(training.length, held_out.length, architecture.vocabulary_size, plan.steps, workdir.path),
    )
    model = BertForPretraining(architecture)
    log_frequencies = training.log_frequencies(architecture.vocabulary_size)
    init_key, key = jax.random.split(jax.random.key(config.seed))
    trained = train(
        Trainer(model, [PRETRAINING], setup.optimizer(plan.steps), devices),
        Run(
            title="BERT",
            folder=workdir.path,
            # Starting as the unigram model spares the steps that it would take to learn it.
            params=setup.initial_params(model, init_key, token_bias=log_frequencies),
            key=key,
            batch=lambda _, step: plan.batch(step),
            validate=_validator(config, model, held_out, special, log_frequencies, devices),
            validate_every=config.train.validate_every,
            most_steps=[plan.steps],
            patience=None,
            checkpoint_seconds=config.train.checkpoint_seconds,
            checksums=checksums,
            count_tokens=plan.tokens,
        ),
    )
    hosts.on_leader(lambda: stored.write(workdir.path, architecture, trained.params, plan.longest))
    (stage,) = trained.progress.finished_stages
    scores = {name: value for name, value in stage.items() if name not in ("name", "best_step")}
    summary = scores | {
        "tokens": sum(map(plan.tokens, range(plan.steps))),
        "tokens_per_second": hosts.on_leader(lambda: _median_rate(workdir)),
        "corpus_tokens": training.length,
        "max_length": plan.longest,
        "parameters": sum(array.size for array in jax.tree.leaves(trained.params)),
        "architecture": dataclasses.asdict(architecture),
        "resumed_from_step": trained.resumed_from_step,
        "initialised_from": config.model.pretrained or None,
    }
    return workdir.finish(summary, trained.earlier_seconds)


def _median_rate(workdir: Workdir) -> float:
    rates = [line["tokens_per_second"] for line in read_metrics(workdir.path)]
    return float(statistics.median(rates or [0]))


class _Plan:
    """Short rows at first. The last steps have as many tokens, in rows that fill every position."""

    def __init__(
        self,
        config: ConfigDict,
        max_length: int,
        stream: TokenStream,
        special: SpecialTokens,
        devices: Devices,
    ) -> None:
        from lengthxfer.data.masking import MaskedPairs  # Grain is slow to import.

        train, length, self._devices = config.train, config.data.length, devices
        self._shapes = [(train.batch_size, length)]
        self._shapes.append((max(1, round(train.batch_size * length / max_length)), max_length))
        self._pairs = [
            MaskedPairs(stream, special, length, seed=2 * config.seed + phase)
            for phase, (_, length) in enumerate(self._shapes)
        ]
        steps_per_epoch = -(-self._pairs[0].rows_per_pass // train.batch_size)
        self.steps: int = min(train.epochs * steps_per_epoch, train.steps or sys.maxsize)
        self._short_steps = self.steps - round(train.long_share * self.steps)
        self.longest = max_length if self._short_steps < self.steps else length

    def batch(self, step: int) -> Batch:
        phase, devices = step >= self._short_steps, self._devices
        rows, _ = self._shapes[phase]
        return self._pairs[phase].batch(step, rows, devices.shards, devices.own_shards)

    def tokens(self, step: int) -> int:
        return int(np.prod(self._shapes[step >= self._short_steps]))


def _validator(
    config: ConfigDict,
    model: nn.Module,
    held_out: TokenStream,
    special: SpecialTokens,
    log_frequencies: np.ndarray,
    devices: Devices,
) -> Callable[[Params, str], dict[str, float]]:
    """Scores the same held-out rows with the same masks, whatever the seed and the step."""
    from lengthxfer.data.masking import MaskedPairs

    pairs, size = (
        MaskedPairs(held_out, special, config.data.length, seed=0),
        config.train.batch_size,
    )
    steps = range(-(-config.data.held_out_rows // size))
    batches = [pairs.batch(step, size, devices.shards, devices.own_shards) for step in steps]

    def add_up(params: Params, shards: Batch) -> Any:
        def means(shard: Batch) -> Any:
            outputs: Any = model.apply({"params": params}, shard.inputs)
            return held_out_means(outputs, shard, jnp.asarray(log_frequencies), special.mask)

        return sum_over_shards(means, shards)

    compiled = devices.compile(add_up, donate=False)

    def score(params: Params, _: str) -> dict[str, float]:
        parts = [jax.device_get(compiled(params, batch)) for batch in batches]
        sums = jax.tree.map(lambda *values: float(np.sum(values, dtype=float)), *parts)
        return {name: mean.total / max(mean.rows, 1) for name, mean in sums.items()}

    return score
