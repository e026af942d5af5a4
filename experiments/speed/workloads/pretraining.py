"""Small BERT's pretraining step, on masked rows of the books."""

import dataclasses
from collections.abc import Callable

import jax
from ml_collections import ConfigDict

from experiments.speed.workloads.steps import stepper
from lengthxfer.batching.batches import Batch
from lengthxfer.config import resolved
from lengthxfer.data.corpus import Corpus
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.methods import bert
from lengthxfer.methods.masked_lm import MASKED_LM_ALONE, PRETRAINING
from lengthxfer.models import BertForPretraining
from lengthxfer.text.subwords import special_tokens
from lengthxfer.training.devices import Devices
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.step import Trainer


class BertPretraining:
    """The architecture and the batches of a pretraining config."""

    def __init__(self, config: ConfigDict) -> None:
        self._config, corpus = config, Corpus(config.data.name)
        tokenizer, _ = bert.vocabulary(config, None, None, corpus.sample(), corpus.key)
        self.architecture = dataclasses.replace(
            bert.architecture(config, None), vocabulary_size=tokenizer.get_vocab_size()
        )
        stream = TokenStream.cached(corpus.passages("train"), tokenizer, [corpus.key, "train"])
        rows = {"pairs": config.train.next_sentence, "share": config.train.mask_share}
        self.pairs = MaskedPairs(stream, special_tokens(tokenizer), config.data.length, 0, **rows)

    def batches(self, count: int) -> list[Batch]:
        rows = self._config.train.batch_size
        return [self.pairs.batch(step, rows, 1, range(1)) for step in range(count)]

    def new_stepper(self) -> Callable[[Batch], float]:
        """Returns a step that is not traced yet, and starts from random weights."""
        model = BertForPretraining(self.architecture, self._config.train.next_sentence)
        stage = PRETRAINING if model.next_sentence else MASKED_LM_ALONE
        optimizer = make_optimizer(
            resolved(self._config).train, self._config.train.steps, ["next_sentence_head"]
        )
        trainer = Trainer(model, [stage], [optimizer], Devices.first())
        return stepper(trainer, bert.initial_params(model, None, jax.random.key(0)))
