"""What some texts are like: how long, and whether clearly English."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from lengthxfer.text.sentences import count_words, normalise, sentence_spans, split_words

_MOST_TEXTS, _MOST_CHARACTERS = 2000, 2000  # Read to tell the language.
# Common in English, and not in its neighbours: no "a", "in", "so", "an", "is" or "was".
_ENGLISH = re.compile(
    "the|and|this|that|it|with|not|but|you|they|have|has|had|are|were|been|would|could|very|from"
    "|what|which|when|there|their|your|my|its|just|about|than|how|of|to|for"
)


@dataclasses.dataclass(frozen=True)
class Profile:
    words: np.ndarray  # Of each text.
    sentences: float  # On average.
    is_english: bool

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        texts = sorted(map(normalise, texts))  # So that the sample does not depend on the order.
        sample = texts[:: -(-len(texts) // _MOST_TEXTS)]
        return cls(
            words=np.array(list(map(count_words, texts))),
            sentences=float(np.mean([len(sentence_spans(text)) for text in sample])),
            is_english=_is_clearly_english([text[:_MOST_CHARACTERS] for text in sample]),
        )

    def __str__(self) -> str:
        return (
            f"{self.words.mean():,.0f} words and {self.sentences:,.1f} sentences on average "
            f"(from {self.words.min():,} to {self.words.max():,} words)"
        )


def _is_clearly_english(texts: Sequence[str]) -> bool:
    """English overall, with few texts that are foreign by their letters or their words."""
    words = english = foreign = 0
    for text in texts:
        own = [word for word in split_words(text) if word[0].isalpha()]
        hits = sum(bool(_ENGLISH.fullmatch(word)) for word in own)
        beyond_ascii = sum(not word.isascii() for word in own)
        words, english = words + len(own), english + hits
        foreign += beyond_ascii > max(hits, len(own) / 10) or (len(own) >= 8 and not hits)
    return english >= 0.1 * words > 0 and foreign <= 0.1 * len(texts)
