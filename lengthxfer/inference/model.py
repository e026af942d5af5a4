"""A trained classifier with all that it needs to answer for raw text of any length."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import numpy as np

from lengthxfer.fitting.calibration import Calibration
from lengthxfer.inference.runners import DocumentRunner, SequenceRunner
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.text import sentences
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens

Label = str | int | float | bool
# Prediction holds no more than this, and one more text, in memory.
TEXTS_AT_ONCE, CHARACTERS_AT_ONCE = 4096, 1_000_000


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    """
    Attributes:
        classes: In the order of the module's outputs.
        class_shares: Among the training texts. They are the answer for a blank text.
        about: How it was trained and what it scored, for people to read.
        frozen: The layers below the module, if any. Their weights are `params["frozen"]`.
    """

    module: nn.Module
    params: dict[str, Any]
    tokens: SentenceTokens | SequenceTokens
    classes: list[Label]
    class_shares: list[float]
    about: dict[str, Any]
    frozen: FrozenBert | None = None
    calibration: Calibration | None = None

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, classes]. Every text is read whole, and on its own."""
        parts = [self._answer(texts[run])[0] for run in _runs(texts)]
        return np.concatenate([np.empty((0, len(self.classes))), *parts])

    def explain(self, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Each text's answer, with what the model says of each of its sentences alone."""
        for run in _runs(texts):
            probabilities, attention = self._answer(texts[run])
            spans = [self._spans(text) for text in texts[run]]
            pieces = [x[a:b] for x, each in zip(texts[run], spans, strict=True) for a, b in each]
            alone = iter(self.probabilities(pieces))
            for index, text in enumerate(texts[run]):
                count = len(spans[index])
                weights = attention.get(index, np.ones(count) / max(count, 1))
                yield self.describe(text, probabilities[index]) | {
                    "sentences": [
                        {"start": start, "end": end, "text": text[start:end]}
                        | self.describe(text[start:end], next(alone))
                        | {"weight": round(float(weight), 8)}
                        for (start, end), weight in zip(spans[index], weights, strict=True)
                    ]
                }

    def describe(self, text: str, probabilities_C: np.ndarray) -> dict[str, Any]:
        rounded = probabilities_C.round(8).tolist()
        return {
            "label": self.classes[probabilities_C.argmax()],
            "probabilities": dict(zip(self.classes, rounded, strict=True)),
        } | ({"blank": True} if sentences.is_blank(text) else {})

    def _spans(self, text: str) -> list[sentences.Span]:
        if sentences.is_blank(text):
            return []
        return sentences.spans_in_original(text, self.tokens.spans(sentences.normalise(text)))

    def _answer(self, texts: Sequence[str]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Probabilities, and by text the weights of its sentences where they are not equal."""
        probabilities = np.tile(self.class_shares, (len(texts), 1))
        read = [index for index, text in enumerate(texts) if not sentences.is_blank(text)]
        if not read:
            return probabilities, {}
        probabilities[read], weights = self._run([sentences.normalise(texts[i]) for i in read])
        if self.calibration:
            probabilities[read] = self.calibration(probabilities[read])
        return probabilities, dict(zip(read, weights, strict=False))

    @functools.cached_property
    def _run(self) -> DocumentRunner | SequenceRunner:
        if isinstance(self.tokens, SentenceTokens):
            return DocumentRunner(self.module, self.params, self.tokens, self.frozen)
        return SequenceRunner(self.module, self.params, self.tokens)


def _runs(texts: Sequence[str]) -> Iterator[slice]:
    """As many texts as may be in memory as tokens."""
    start = characters = 0
    for end, text in enumerate(texts, start=1):
        characters += len(text)
        if end == len(texts) or end - start == TEXTS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield slice(start, end)
            start, characters = end, 0
