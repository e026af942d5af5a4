"""Cutting a text into the segments that the bag models treat as short texts."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from lengthxfer.text import sentences
from lengthxfer.text.words import Span, single_spaced, split_words

Text = str | Sequence[str]  # A normalised text, or the segments that it has been cut into.

_STOP = r"(?:\.\.\.|[.!?])(?!\S)"
# Up to 99 words that are no stop, and then one more.
_BENCHMARK_SEGMENT = re.compile(rf"(?:(?!{_STOP})\S++\s++(?=\S)){{0,99}}\S+")


@dataclasses.dataclass(frozen=True)
class Segmenter:
    """Cuts texts into sentences.

    Attributes:
        pretokenised: The texts are the benchmark's, whose punctuation stands between spaces.
            They are cut by its authors' rule: after a stop, and after 100 words.
        version: Of the sentence splitter for other texts.
        passage: If set, its sentences are joined into even runs of about so many characters.
    """

    pretokenised: bool = False
    version: int = sentences.SPLITTER_VERSION
    passage: int | None = None

    def spans(self, text: str) -> list[Span]:
        if self.pretokenised:
            return [segment.span() for segment in _BENCHMARK_SEGMENT.finditer(text)]
        spans = sentences.sentence_spans(text, self.version)
        if not self.passage:
            return spans
        count = -(-len(text) // self.passage)
        runs = (list(x) for _, x in itertools.groupby(spans, lambda x: x[0] * count // len(text)))
        return [(run[0][0], run[-1][1]) for run in runs]

    def __call__(self, text: Text) -> Sequence[str]:
        return list(map(self.plain, self.as_written(text))) if isinstance(text, str) else text

    def as_written(self, text: Text) -> Sequence[str]:
        """Returns the segments with their markup."""
        return [text[a:b] for a, b in self.spans(text)] if isinstance(text, str) else text

    def plain(self, segment: str) -> str:
        """Returns what the tokeniser gets of a segment."""
        if self.pretokenised:
            return single_spaced(segment)
        return sentences.sentence_text(segment, (0, len(segment)), self.version)

    def words(self, segment: str) -> list[str]:
        return segment.split() if self.pretokenised else split_words(segment)
