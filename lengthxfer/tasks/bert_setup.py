"""From a config to a BERT: its architecture, vocabulary, first weights and optimiser."""

import dataclasses
import hashlib
import logging
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import optax
from etils import epath
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from lengthxfer import pretrained
from lengthxfer.batching.sequences import batch_sequences
from lengthxfer.config import default_config, warn_of_unused
from lengthxfer.errors import UserError
from lengthxfer.models import BertConfig
from lengthxfer.models.conv_pool import passing_through
from lengthxfer.pretrained.hub import model_file
from lengthxfer.pretrained.stored import TOKENIZER
from lengthxfer.storage import atomic_file
from lengthxfer.text.subwords import parse_tokenizer
from lengthxfer.text.wordpiece import cached_wordpiece
from lengthxfer.training import hosts, optimizers
from lengthxfer.training.step import Params

_SIZES = ("layers", "hidden_size", "heads", "feed_forward_size")
_CONV_POOL = ("conv_pool_width", "conv_pool_size")
_log = logging.getLogger(__name__)


class BertSetup:
    """Reads what `model.pretrained` or `model.tokenizer` names, and refuses what can't work."""

    def __init__(self, config: ConfigDict) -> None:
        self._config, model = config, config.model
        self._source = pretrained.load(model.pretrained) if model.pretrained else None
        self._tokenizer = self._source.tokenizer if self._source else None
        self.checksums = dict(self._source.checksums) if self._source else {}
        if model.tokenizer and not self._source:
            path = model_file(model.tokenizer, TOKENIZER)
            self._tokenizer = parse_tokenizer(path.read_bytes(), path)
        self._architecture = self._choose_architecture()
        if not self._architecture.conv_pool_layers:
            warn_of_unused(config, [f"model.{key}" for key in _CONV_POOL])
        limit = self._architecture.max_length
        self.max_length: int = config.data.max_length or limit
        self.chunk_length = model.chunk_length if model.get("long_texts") == "chunks" else None
        self._read_at_once = min(self.max_length, self.chunk_length or self.max_length)
        if self._read_at_once > limit:
            key = "model.chunk_length" if self.chunk_length else "data.max_length"
            can_chunk = config.task == "classify" and not self.chunk_length
            chunks = " or model.long_texts=chunks" if can_chunk else ""
            raise UserError(
                f"{key}={self.chunk_length or self.max_length}, but this BERT reads at most "
                f"{limit} tokens; lower it, or use more model.conv_pool_layers{chunks}"
            )

    def warn_of_untrained_weights(self) -> None:
        if not self._source:
            _log.warning("warning: model.pretrained is not set, so BERT starts from random weights")
        elif self._read_at_once > (self._source.trained_length or self._read_at_once):
            _log.warning(
                "warning: BERT reads %d tokens at once, but pretraining never went beyond %d",
                *(self._read_at_once, self._source.trained_length),
            )

    def vocabulary(
        self, folder: epath.Path, texts: Iterable[str], key: object
    ) -> tuple[BertConfig, Tokenizer, dict[str, str]]:
        """The architecture, with the run's tokeniser and that file's checksum.

        WordPiece training is not deterministic, so only the leader does it, and a resumed
        run reads the result from the workdir. `key` identifies the texts.
        """
        path, size = folder / TOKENIZER, self._config.model.vocabulary_size

        def stored() -> str:
            if not path.exists():
                with atomic_file(path) as file:
                    tokenizer = self._tokenizer or cached_wordpiece(texts, size, key)
                    file.write(tokenizer.to_str().encode())
            return str(path.read_bytes().decode(errors="replace"))

        content = hosts.on_leader(stored).encode()
        tokenizer, architecture = parse_tokenizer(content, path), self._architecture
        if not self._source:
            architecture = dataclasses.replace(
                architecture, vocabulary_size=tokenizer.get_vocab_size()
            )
        return architecture, tokenizer, {TOKENIZER: hashlib.sha256(content).hexdigest()}

    def initial_params(self, model: nn.Module, key: jax.Array, **defaults: Any) -> Params:
        """Pretrained where there are such weights, else from `defaults`, else random."""
        example = batch_sequences([[0]])
        fresh = jax.jit(model.init)(key, example.replace(predict_at=example.ids))["params"]
        known = defaults | (self._source.params if self._source else {})
        params = {name: known.get(name, value) for name, value in fresh.items()}
        if self._source and "conv_pool" in fresh["bert"]:  # Unless it brings its own.
            new = {"conv_pool": passing_through(fresh["bert"]["conv_pool"])}
            return params | {"bert": new | params["bert"]}
        return params

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        train = self._config.train
        return optimizers.adamw(train.learning_rate, steps, train.warmup_share, train.weight_decay)

    def _choose_architecture(self) -> BertConfig:
        model, train = self._config.model, self._config.train
        if self._source:
            base = self._source.config
            self._refuse_contradictions(base)
        elif model.hidden_size % model.heads:
            raise UserError("model.hidden_size must be a multiple of model.heads")
        else:
            base = BertConfig(model.vocabulary_size, **{key: model[key] for key in _SIZES})
        if model.conv_pool_layers and not base.conv_pool_layers:
            conv_pool = {key: model[key] for key in ("conv_pool_layers", *_CONV_POOL)}
            base = dataclasses.replace(base, **conv_pool)
        return dataclasses.replace(
            base, dropout=model.dropout, dtype=train.dtype, remat=train.remat
        )

    def _refuse_contradictions(self, brought: BertConfig) -> None:
        model, defaults = self._config.model, default_config(self._config.task).model
        fixed = ["tokenizer", "vocabulary_size", *_SIZES]
        fixed += ["conv_pool_layers", *_CONV_POOL] if brought.conv_pool_layers else []
        for key in fixed:
            if model[key] not in (defaults[key], getattr(brought, key, None)):
                raise UserError(
                    f"model.{key}={model[key]} contradicts {model.pretrained}, which brings its own"
                )
