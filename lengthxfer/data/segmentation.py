"""Cutting a text into the segments that the bag models treat as short texts."""

import re

_SENTENCE_ENDS = frozenset({".", "...", "!", "?"})
_MOST_WORDS = 100


def segment_spans(text: str) -> list[tuple[int, int]]:
    """Character spans of the sentences of a text whose punctuation stands between spaces.

    This is the rule of the benchmark's authors: cut after a stop, and after 100 words.
    """
    spans = []
    start = end = words = 0
    for word in re.finditer(r"\S+", text):
        if words == 0:
            start = word.start()
        end, words = word.end(), words + 1
        if word.group() in _SENTENCE_ENDS or words == _MOST_WORDS:
            spans.append((start, end))
            words = 0
    return [*spans, (start, end)] if words else spans
