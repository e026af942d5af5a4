"""The second paper's cleaning, and the word vocabulary of its three small models."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lengthxfer.data.vectors import Vectors
from lengthxfer.data.vocabulary import initial_table
from lengthxfer.errors import UserError

_NEGATIONS = frozenset(
    ("no", "not", "nor", "never", "none", "nobody", "nothing", "neither", "nowhere", "without")
)
_NEGATED_VERB = re.compile(r"\b(?:\w+n['\N{RIGHT SINGLE QUOTATION MARK}]t|cannot|cant)\b")


@functools.cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS) - _NEGATIONS


def clean(text: str) -> list[str]:
    """Lower-case words without numbers, symbols, stop words or words of one or two letters.

    Negations stay, and "didn't" and the like become "not".
    """
    words, stop_words = (
        re.findall(r"[^\W\d_]+", _NEGATED_VERB.sub("not", text.lower())),
        _stop_words(),
    )
    return [word for word in words if word not in stop_words and (len(word) > 2 or word == "no")]


@dataclasses.dataclass(frozen=True)
class WordVocabulary:
    """The words that occur at least twice in the training texts. Others are dropped."""

    ids: dict[str, int]

    @classmethod
    def of(cls, training_texts: Sequence[str]) -> "WordVocabulary":
        counts = Counter(word for text in training_texts for word in clean(text))
        words = [word for word, count in counts.items() if count > 1]
        if not words:
            raise UserError("no word occurs twice in the training texts after cleaning")
        return cls({word: index for index, word in enumerate(words, start=1)})

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        return [np.array([self.ids[w] for w in clean(t) if w in self.ids], np.int32) for t in texts]

    def table(self, vectors: Vectors, seed: int) -> np.ndarray:
        return initial_table(self.ids, 1 + len(self.ids), *vectors.lookup_words(self.ids), seed)
