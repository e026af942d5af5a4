"""The second paper's cleaning, and the word vocabulary of its three small models."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from lengthxfer.errors import UserError

_NEGATIONS = frozenset(
    ("no", "not", "nor", "never", "none", "nobody", "nothing", "neither", "nowhere", "without")
)
_NEGATED_VERB = re.compile(r"\b(?:\w+n['\N{RIGHT SINGLE QUOTATION MARK}]t|cannot|cant)\b")


@functools.cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS) - _NEGATIONS


def plain_words(text: str) -> list[str]:
    """Lower-case words without numbers or symbols. "Didn't" and the like become "not"."""
    return re.findall(r"[^\W\d_]+", _NEGATED_VERB.sub("not", text.lower()))


def clean(text: str) -> list[str]:
    """Plain words without stop words or words of one or two letters. Negations stay."""
    stop_words = _stop_words()
    return [x for x in plain_words(text) if x not in stop_words and (len(x) > 2 or x == "no")]


def frequent_words(training_texts: Sequence[str], *, keep_stop_words: bool = False) -> list[str]:
    """Those that occur at least twice after cleaning."""
    words_of = plain_words if keep_stop_words else clean
    counts = Counter(word for text in training_texts for word in words_of(text))
    if words := [word for word, count in counts.items() if count > 1]:
        return words
    raise UserError("no word occurs twice in the training texts after cleaning")
