"""Cutting a text into the segments that the bag models treat as short texts."""

import re

_STOP = r"(?:\.\.\.|[.!?])(?!\S)"
# Up to 99 words that are no stop, and then one more.
_SEGMENT = re.compile(rf"(?:(?!{_STOP})\S++\s++(?=\S)){{0,99}}\S+")


def segment_spans(text: str) -> list[tuple[int, int]]:
    """Character spans of the sentences of a text whose punctuation stands between spaces.

    This is the rule of the benchmark's authors: cut after a stop, and after 100 words.
    """
    return [segment.span() for segment in _SEGMENT.finditer(text)]
