"""BERT: from a config to its architecture, vocabulary and first weights; and its fine-tuning."""

import dataclasses
import functools
import logging
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from etils import epath
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from lengthxfer import keys, pretrained
from lengthxfer.data.splits import Splits
from lengthxfer.errors import UserError
from lengthxfer.methods.gradient import GradientMethod
from lengthxfer.methods.linear_probe import with_fitted_head
from lengthxfer.methods.sequences import sequence_method
from lengthxfer.models import BertClassifier, BertConfig, BertForPretraining, batch_sequences
from lengthxfer.models.conv_pool import passing_through
from lengthxfer.pretrained import Pretrained, stored
from lengthxfer.pretrained.hub import model_file
from lengthxfer.pretrained.stored import TOKENIZER
from lengthxfer.storage import fingerprint
from lengthxfer.text.subwords import parse_tokenizer, special_tokens
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.text.wordpiece import cached_wordpiece
from lengthxfer.training import hosts
from lengthxfer.training.checkpoints import Checkpoint
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.stages import Params, Stage

_log = logging.getLogger(__name__)


def build(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    """Builds the fine-tuning of a BERT classifier."""
    source = load_source(config)
    if source and config.model.pretrained_layers:
        source = lowest_layers(source, config.model.pretrained_layers)
    shape, chunk_length = architecture(config, source), _chunk_length(config)
    length = min(config.data.max_length, chunk_length or config.data.max_length)
    if not source:
        _log.warning("warning: model.pretrained is not set, so BERT starts from random weights")
    elif not shape.is_rotary and source.trained_length and length > source.trained_length:
        _log.warning(
            "warning: BERT reads %d tokens at once, but pretraining never went beyond %d",
            length,
            source.trained_length,
        )
    texts = splits.training().texts
    tokenizer, tokenizer_file = vocabulary(config, source, folder, texts, fingerprint(texts))
    if not source:
        shape = dataclasses.replace(shape, vocabulary_size=tokenizer.get_vocab_size())
    special = special_tokens(tokenizer)
    model = BertClassifier(
        shape,
        len(splits.classes),
        chunk_length,
        mean_pooling=config.model.mean_pooling,
        word_dropout=config.model.word_dropout,
        mask_id=special.mask,
    )
    tokens = SequenceTokens(
        tokenizer,
        config.data.max_length,
        before=(special.cls,),
        after=(special.sep,),
        chunk_length=chunk_length,
        splitter=splits.segmenter.version,
    )
    probe = functools.partial(with_fitted_head, model, max_length=tokens.max_length)
    return sequence_method(
        config,
        splits,
        model,
        tokens,
        functools.partial(initial_params, model, source),
        Stage("all", {"lone": cross_entropy()}),
        lambda steps: make_optimizer(config.train, steps, heads=["lone_head"]),
        checksums=source.checksums if source else {},
        files={TOKENIZER: tokenizer_file},
        warm_start=probe if source and config.model.linear_probe else None,
    )


def check(config: ConfigDict) -> None:
    """Refuses an architecture that can't work. A pretrained one is checked once it is loaded."""
    if not config.model.pretrained:
        architecture(config, None)


def load_source(config: ConfigDict) -> Pretrained | None:
    return load_pretrained(config.model.pretrained) if config.model.pretrained else None


def load_pretrained(name: str) -> Pretrained:
    """Loads what `pretrained.load` does, or a checkpoint of a pretraining."""
    if not Checkpoint.exists(name):
        return pretrained.load(name)
    checkpoint = Checkpoint(name)
    return stored.with_weights(checkpoint.workdir, checkpoint.weights())


def architecture(config: ConfigDict, source: Pretrained | None) -> BertConfig:
    """Returns the source's architecture, or else the config's, if it can read `data.max_length`."""
    model = config.model
    if source:
        _refuse_contradictions(config, source.config)
        shape = source.config
        if model.architecture == "modern" and not shape.is_modern:
            _log.warning("warning: %s is not modern, and keeps its architecture", model.pretrained)
    else:
        shape = _new_architecture(model)
    if model.conv_pool_layers and not shape.conv_pool_layers:
        if source:
            _log.info("Adding new conv-pool layers to %s, which has none", model.pretrained)
        after = model.conv_pool_after
        if after is not None and after >= shape.layers:
            raise UserError(f"model.conv_pool_after must be below the {shape.layers} layers")
        shape = dataclasses.replace(
            shape,
            conv_pool_layers=model.conv_pool_layers,
            conv_pool_width=model.conv_pool_width,
            conv_pool_size=model.conv_pool_size,
            conv_pool_after=after if shape.is_original else after or 0,
        )
    _refuse_long_rows(config, shape)
    return dataclasses.replace(
        shape, dropout=model.dropout, dtype=config.train.dtype, remat=config.train.remat
    )


def _new_architecture(model: ConfigDict) -> BertConfig:
    names = [key.name.removeprefix("model.") for key in keys.BERT_ARCHITECTURE]
    shape = BertConfig(**{name: model[name] for name in names if name != "tokenizer"})
    if model.hidden_size % (model.heads * (2 if shape.is_rotary else 1)):
        twice = "twice " if shape.is_rotary else ""  # Rotary positions turn pairs of dimensions.
        raise UserError(f"model.hidden_size must be a multiple of {twice}model.heads")
    if shape.is_modern:
        shape = dataclasses.replace(shape, layer_norm_epsilon=1e-5)
    return dataclasses.replace(shape, max_positions=8192) if shape.is_rotary else shape


def vocabulary(
    config: ConfigDict,
    source: Pretrained | None,
    folder: epath.Path | None,
    texts: Iterable[str],
    texts_key: object,
) -> tuple[Tokenizer, str]:
    """Returns the tokeniser, and its file's content. `texts_key` identifies the texts."""
    content = hosts.on_leader(lambda: tokenizer_file(config, source, folder, texts, texts_key))
    return parse_tokenizer(content.encode(), f"{folder}/{TOKENIZER}"), content


def tokenizer_file(
    config: ConfigDict,
    source: Pretrained | None,
    folder: epath.Path | None,
    texts: Iterable[str],
    texts_key: object,
) -> str:
    """Returns the folder's `tokenizer.json`, the source's, the config's, or else a trained one."""
    if folder and (folder / TOKENIZER).exists():
        return str((folder / TOKENIZER).read_bytes().decode(errors="replace"))
    if config.train.init_from:
        workdir = Checkpoint(config.train.init_from).workdir
        if (workdir / TOKENIZER).exists():
            return str((workdir / TOKENIZER).read_bytes().decode(errors="replace"))
    if source:
        return str(source.tokenizer.to_str())
    if config.model.tokenizer:
        path = model_file(config.model.tokenizer, TOKENIZER)
        return str(parse_tokenizer(path.read_bytes(), path).to_str())
    return str(cached_wordpiece(texts, config.model.vocabulary_size, texts_key).to_str())


def initial_params(
    model: BertClassifier | BertForPretraining,
    source: Pretrained | None,
    key: jax.Array,
    **defaults: Any,
) -> Params:
    """Takes each top-level parameter from the source, else from `defaults`, else at random."""
    example, known = batch_sequences([[0]]), defaults | (source.params if source else {})

    @jax.jit
    def draw(key: jax.Array) -> tuple[Params, Params | None]:
        """Leaves out what is known, whose drawing is slow to compile."""
        fresh = model.init(key, example.replace(predict_at=example.ids))["params"]
        wanted = {name: None if name in known else value for name, value in fresh.items()}
        return wanted, fresh["bert"].get("conv_pool")

    fresh, new = draw(key)
    params = {name: known.get(name, value) for name, value in fresh.items()}
    if new and "conv_pool" not in params["bert"]:
        is_residual = model.config.pools_states
        new = jax.tree.map(jnp.zeros_like, new) if is_residual else passing_through(new)
        params["bert"] = params["bert"] | {"conv_pool": new}
    return params


def lowest_layers(source: Pretrained, count: int) -> Pretrained:
    layers, after = source.config.layers, source.config.conv_pool_after or 0
    if not after < count <= layers:
        raise UserError(f"model.pretrained_layers must be from {after + 1} to {layers} here")
    unused = {f"layer_{index}" for index in range(count, layers)}
    kept = {name: each for name, each in source.params["bert"].items() if name not in unused}
    shape = dataclasses.replace(source.config, layers=count)
    return dataclasses.replace(source, config=shape, params=source.params | {"bert": kept})


def _chunk_length(config: ConfigDict) -> int | None:
    return config.model.chunk_length if config.model.get("long_texts") == "chunks" else None


def _refuse_long_rows(config: ConfigDict, shape: BertConfig) -> None:
    limit = shape.max_length
    length, chunk_length = config.data.max_length or limit, _chunk_length(config)
    if min(length, chunk_length or length) > limit:
        key = "model.chunk_length" if chunk_length else "data.max_length"
        remedies = ["more model.conv_pool_layers"] if shape.is_original else []
        if config.task == "classify" and not chunk_length:
            remedies.append("model.long_texts=chunks")
        raise UserError(
            f"{key}={chunk_length or length}, but this BERT reads at most {limit} tokens; "
            f"lower it{', or use ' if remedies else ''}{' or '.join(remedies)}"
        )


def _refuse_contradictions(config: ConfigDict, brought: BertConfig) -> None:
    conv_pool = (*keys.CONV_POOL, keys.CONV_POOL_AFTER) if brought.conv_pool_layers else ()
    values = dataclasses.asdict(brought) | {
        "positions": "rotary" if brought.is_rotary else "learned",
        "norm": "pre" if brought.is_pre_norm else "post",
    }
    is_tiny = keys.TINY_MODERN.items() <= {f"model.{k}": x for k, x in config.model.items()}.items()
    shipped = keys.TINY_MODERN if is_tiny else keys.SMALL_MODERN
    for key in keys.BERT_ARCHITECTURE + conv_pool:
        name = key.name.removeprefix("model.")
        harmless = None, key.default, shipped.get(key.name), values.get(name)
        if config.model[name] not in harmless:
            raise UserError(
                f"{key.name}={config.model[name]} contradicts {config.model.pretrained}, "
                "which brings its own"
            )
