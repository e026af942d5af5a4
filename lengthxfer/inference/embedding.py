"""One vector for each text: the mean of an encoder's last states, over the whole text.

Shapes: N texts, H hidden size.
"""

import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lengthxfer.data import arrays
from lengthxfer.errors import UserError
from lengthxfer.inference import folder
from lengthxfer.inference.classifier import chunks
from lengthxfer.models import BertClassifier
from lengthxfer.pretrained import Pretrained, load
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.storage import folder_path
from lengthxfer.terminal import progress_bar
from lengthxfer.text.subwords import special_tokens, token_ids
from lengthxfer.text.tokens import even_windows
from lengthxfer.text.words import normalise

_CHARACTERS_AT_ONCE = 200_000  # A quarter of a minute for a base model on two cores.
_log = logging.getLogger(__name__)


def embed(model: str | os.PathLike[str], texts: Iterable[str]) -> np.ndarray:
    """Returns float32 [texts, hidden size]: the mean of each text's last states.

    `model` is a hub name, a model's folder, a pretraining's workdir or a saved model.
    """
    texts, embedder = arrays.texts(texts), Embedder(open_encoder(os.fspath(model)))
    vectors_NxH, done = np.zeros((len(texts), embedder.size), np.float32), 0
    shown = _log.isEnabledFor(logging.INFO)
    with progress_bar("Embedding", len(texts), "texts", shown=shown) as progress:
        for some in embedder(texts):
            vectors_NxH[done : (done := done + len(some))] = some
            progress.update(len(some))
    return vectors_NxH


class Embedder:
    """Reads a text in the fewest even windows that the encoder takes, each with its own frame."""

    def __init__(self, source: Pretrained) -> None:
        config = dataclasses.replace(source.config, dtype="float32")
        special = special_tokens(source.tokenizer)
        self.size, self._tokenizer = config.hidden_size, source.tokenizer
        self._capacity = source.window - 2
        self._frozen = FrozenBert(config, special.cls, special.sep, True, half_precision=True)
        self._params = self._frozen.on_device(source.params["bert"])

    def __call__(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yields the texts' vectors [some, H], in order."""
        for chunk in chunks(texts, _CHARACTERS_AT_ONCE):
            ids = token_ids(self._tokenizer, [normalise(texts[index]) for index in chunk])
            windows = [even_windows(each + 1, self._capacity) for each in ids]
            rows, states = self._frozen.read(self._params, windows)
            means = [
                np.average(states[np.concatenate(each)], 0, [len(x) + 2 for x in parts])
                for each, parts in zip(rows, windows, strict=True)
            ]
            yield np.array(means, np.float32)


def open_encoder(name: str) -> Pretrained:
    """Loads a pretrained model, or a saved model's BERT: if some layers are frozen, only those."""
    if not (folder_path(name) / folder.RECORD).exists():
        return load(name)
    model = folder.load(name)
    scorer: Any = model.scorer
    if isinstance(scorer.module, BertClassifier):
        length = scorer.tokens.chunk_length or scorer.tokens.max_length
        return Pretrained(scorer.module.config, scorer.params, scorer.tokens.lexicon, {}, length)
    if not getattr(scorer, "frozen", None):
        raise UserError(f"{name} has no encoder; give a hub model, or one of --preset best")
    weights = {key: x for key, x in scorer.params["frozen"].items() if key != "projection"}
    return Pretrained(scorer.frozen.config, {"bert": weights}, scorer.tokens.lexicon, {})
