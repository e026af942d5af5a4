"""The pretrain task: masked-LM and next-sentence training of BERT on running text."""

import dataclasses
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from lengthxfer.config import check_choice, validate
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.errors import UserError
from lengthxfer.methods.masked_lm import PRETRAINING
from lengthxfer.models import BertForPretraining
from lengthxfer.pretrained import stored
from lengthxfer.tasks.bert_setup import BertSetup
from lengthxfer.tasks.workdir import Folder, Workdir
from lengthxfer.text.subwords import special_tokens
from lengthxfer.training import hosts
from lengthxfer.training.logs import read_metrics
from lengthxfer.training.loop import Run, train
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
    # Grain is slow to import.
    from lengthxfer.tasks.pretraining_rows import Curriculum, held_out_scorer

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
    plan = Curriculum(config, setup.max_length, training, special, devices)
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
            validate=held_out_scorer(config, model, held_out, special, log_frequencies, devices),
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
