"""The pretrain task: masked-LM and next-sentence training of BERT on running text, or healing."""

import dataclasses
import functools
import logging
from typing import Any

import jax
from ml_collections import ConfigDict

from lengthxfer.config import resolved, validate, warn_of_unused
from lengthxfer.data.corpus import check_name
from lengthxfer.data.masking import Curriculum, MaskedPairs
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import Folder
from lengthxfer.methods import bert, healing
from lengthxfer.methods.masked_lm import MASKED_LM_ALONE, PRETRAINING, held_out_scorer
from lengthxfer.models import BertConfig, BertForPretraining
from lengthxfer.pretrained import Pretrained, stored
from lengthxfer.tasks.corpus import CorpusTokens
from lengthxfer.tasks.workdir import Workdir
from lengthxfer.text.subwords import special_tokens
from lengthxfer.training import hosts
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import LoopSettings, Run, train
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.progress import History
from lengthxfer.training.stages import Params
from lengthxfer.training.step import Trainer

_log = logging.getLogger(__name__)


def run(config: ConfigDict, folder: Folder) -> dict[str, Any]:
    """Runs or resumes the task in `folder`, and returns what its results.json holds."""
    check(config)
    warn_of_unused(config)
    workdir, source = Workdir(folder, config.to_dict()), bert.load_source(config)
    config = resolved(config)
    architecture = bert.architecture(config, source)
    longest = config.data.max_length or architecture.max_length
    if config.data.length > longest:
        raise UserError(f"data.length must not exceed the longest length, {longest}")
    if config.data.separate_documents and architecture.pools_tokens:
        raise UserError(
            "data.separate_documents needs model.conv_pool_after, or no conv-pool layer"
        )
    work = _pretrain
    if config.train.heal:
        work, source = _heal, healing.check(config, source, architecture)
    corpus = CorpusTokens(config, source, workdir.path)
    with workdir.claim(corpus.checksums | (source.checksums if source else {})):
        return workdir.results() or work(config, corpus, source, architecture, workdir)


def check(config: ConfigDict) -> None:
    """Refuses a config that can't run, before any work is done."""
    validate(config)
    bert.check(config)
    check_name(config.data.name, config.data.variant)


def _pretrain(
    config: ConfigDict,
    corpus: CorpusTokens,
    source: Pretrained | None,
    architecture: BertConfig,
    workdir: Workdir,
) -> dict[str, Any]:
    tokenizer, tokenizer_file, (training, held_out) = corpus.load()
    if not source:
        architecture = dataclasses.replace(architecture, vocabulary_size=tokenizer.get_vocab_size())
    special, devices = special_tokens(tokenizer), Devices.all(config.train)
    length, max_length = config.data.length, config.data.max_length or architecture.max_length
    separate = config.data.separate_documents
    plan = Curriculum(
        training,
        special,
        config.train,
        length=length,
        max_length=max_length,
        seed=config.seed,
        separate=separate,
    )
    _log.info(
        "%d training and %d held-out tokens, of %d kinds; %d steps; workdir %s",
        training.length,
        held_out.length,
        architecture.vocabulary_size,
        plan.steps,
        workdir.path,
    )

    # Every seed and step is scored on the same rows, with the same masks.
    size, next_sentence = config.train.batch_size, config.train.next_sentence
    pairs = MaskedPairs(
        held_out, special, config.data.length, seed=0, pairs=next_sentence, separate=separate
    )
    held_out_batches = [
        pairs.batch(step, size, devices.shards, devices.own_shards)
        for step in range(-(-config.data.held_out_rows // size))
    ]
    model = BertForPretraining(architecture, next_sentence)
    log_frequencies = training.log_frequencies(architecture.vocabulary_size)
    init_key, key = jax.random.split(jax.random.key(config.seed))
    optimizer = make_optimizer(config.train, plan.steps, heads=["next_sentence_head"])
    params, history = train(
        Trainer(model, [PRETRAINING if next_sentence else MASKED_LM_ALONE], [optimizer], devices),
        Run(
            title="BERT",
            folder=workdir.path,
            settings=LoopSettings.of(config.train),
            # Starting as the unigram model saves the steps that it would take to learn it.
            params=bert.initial_params(model, source, init_key, token_bias=log_frequencies),
            key=key,
            batch=lambda stage, step: plan.batch(step, devices.shards, devices.own_shards),
            validate=held_out_scorer(
                model, held_out_batches, log_frequencies, special.mask, devices
            ),
            validate_every=config.train.validate_every,
            max_steps=[plan.steps],
            patience=None,
            files={stored.TOKENIZER: tokenizer_file} | stored.architecture_file(architecture),
        ),
    )
    tokens = sum(map(plan.tokens, range(plan.steps)))
    sizes = {"tokens": tokens, "corpus_tokens": training.length, "max_length": plan.longest}
    return _finish(workdir, architecture, params, history, sizes)


def _heal(
    config: ConfigDict,
    corpus: CorpusTokens,
    source: Pretrained | None,
    architecture: BertConfig,
    workdir: Workdir,
) -> dict[str, Any]:
    assert source
    _, tokenizer_file, (training, held_out) = corpus.load()
    method, key = healing.Healing(config, source, architecture), jax.random.key(config.seed)
    steps = config.train.epochs * -(-training.length // method.tokens_in_a_step)
    steps = min(steps, config.train.steps or steps)
    count = -(-config.data.held_out_rows // config.train.batch_size)
    batches = list(map(functools.partial(method.batch, held_out, 0), range(count)))
    stage, optimizer = method.stage(batches), make_optimizer(config.train, steps)
    params, history = train(
        Trainer(method.model, [stage], [optimizer], Devices.all(config.train)),
        Run(
            title="Healing",
            folder=workdir.path,
            settings=LoopSettings.of(config.train),
            params=method.initial_params(key),
            key=key,
            batch=lambda stage, step: method.batch(training, config.seed, step),
            validate=method.scorer(stage, batches),
            validate_every=config.train.validate_every,
            max_steps=[steps],
            patience=None,
            files={stored.TOKENIZER: tokenizer_file} | stored.architecture_file(architecture),
        ),
    )
    tokens = steps * method.tokens_in_a_step
    sizes = {"tokens": tokens, "corpus_tokens": training.length, "max_length": source.window}
    return _finish(workdir, architecture, source.params | {"bert": params}, history, sizes)


def _finish(
    workdir: Workdir, shape: BertConfig, params: Params, history: History, sizes: dict[str, int]
) -> dict[str, Any]:
    hosts.on_leader(lambda: stored.write(workdir.path, shape, params, sizes["max_length"]))
    (stage,) = history.stages
    scores = {name: value for name, value in stage.items() if name not in ("name", "best_step")}
    count = sum(array.size for array in jax.tree.leaves(params))
    model = {"parameters": count, "architecture": dataclasses.asdict(shape)}
    return workdir.finish(scores | sizes | model, history)
