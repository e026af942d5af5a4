"""What some texts are like: how long, and whether clearly English."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from lengthxfer.text.markup import plain_text
from lengthxfer.text.sentences import sentence_spans
from lengthxfer.text.words import count_words, normalise

_MAX_TEXTS, _MAX_CHARACTERS = 2000, 500  # Read to tell the language.
_CLOSE_BEHIND = 0.2  # Of the best probability. On a short text, English often comes second.
_CONFIDENT = 0.35  # A probability. Wrong guesses at a title of a word or two mostly fall below it.


@dataclasses.dataclass(frozen=True)
class Profile:
    words: np.ndarray  # Of each text.
    sentences: float  # On average.
    is_english: bool

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        texts = sorted(map(normalise, texts))  # So that the sample does not depend on the order.
        sample = texts[:: -(-len(texts) // _MAX_TEXTS)]
        return cls(
            words=np.array(list(map(count_words, texts))),
            sentences=float(np.mean([len(sentence_spans(text)) for text in sample])),
            is_english=_is_clearly_english([text[:_MAX_CHARACTERS] for text in sample]),
        )

    def __str__(self) -> str:
        return (
            f"{self.words.mean():,.0f} words and {self.sentences:,.1f} sentences on average "
            f"(from {self.words.min():,} to {self.words.max():,} words)"
        )


def _is_clearly_english(texts: Sequence[str]) -> bool:
    """Whether most texts seem English, and at most a tenth are confidently something else."""
    others = []  # For each text that is not English, the probability of its likeliest language.
    for text in texts:
        probabilities = dict(_load_identifier()(plain_text(text).lower()))
        best = max(probabilities.values())
        if probabilities["en"] < _CLOSE_BEHIND * best:
            others.append(best)
    foreign = sum(probability > _CONFIDENT for probability in others)
    has_letters = any(character.isalpha() for text in texts for character in text)
    return has_letters and len(others) < 0.5 * len(texts) and foreign <= 0.1 * len(texts)


@functools.cache
def _load_identifier() -> Callable[[str], list[tuple[str, float]]]:
    """A function from a text to languages and their probabilities."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # Only training needs it.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True).rank
