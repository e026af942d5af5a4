"""The ensemble's reading of a text: plain subwords, and marks for what a tokeniser would lose."""

import dataclasses
import functools
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.text.markup import tag_names
from lengthxfer.text.segments import Text
from lengthxfer.text.subwords import unknown_id
from lengthxfer.text.tokens import Document, SentenceTokens
from lengthxfer.text.words import compile_pattern

_CAPITALS = "CAPITALS"
_WORD_IN_CAPITALS = compile_pattern(r"\b\p{Lu}{3,}\b")
_REPEATED_PUNCTUATION = compile_pattern(r"(\p{P})(?: ?\1)++")
_FEWEST_TEXTS, _MOST_MARKS = 2, 5000


@dataclasses.dataclass(frozen=True)
class MarkedTokens(SentenceTokens):
    """Reads a sentence's `plain_spelling`, leaves out unknown tokens, and appends its marks.

    Attributes:
        marks: Those that it knows: "CAPITALS" for a word in them, HTML tags such as "<a>", and
            characters of the words that the tokeniser doesn't know. Their ids follow all others.
    """

    marks: tuple[str, ...] = ()

    @classmethod
    def learnt(cls, tokens: SentenceTokens, texts: Sequence[Text]) -> Self:
        """Returns a reader that knows the marks which recur among some labelled texts."""
        plain = cls(tokens.lexicon, tokens.pretokenised, tokens.splitter, tokens.passage)
        counts = Counter(
            mark for each in plain._read(texts) for mark in sorted({y for _, x in each for y in x})
        )
        marks = sorted(x for x, count in counts.most_common(_MOST_MARKS) if count >= _FEWEST_TEXTS)
        return dataclasses.replace(plain, marks=tuple(marks))

    def encode(self, texts: Sequence[Text]) -> list[Document]:
        def marked(ids: np.ndarray, marks: set[str]) -> np.ndarray:
            known = sorted(self._mark_ids[mark] for mark in marks if mark in self._mark_ids)
            return np.append(ids, known).astype(np.int32) if known else ids

        return [[marked(*sentence) for sentence in each] for each in self._read(texts)]

    def _read(self, texts: Sequence[Text]) -> Iterator[list[tuple[np.ndarray, set[str]]]]:
        """Yields the known tokens and the marks of each text's sentences."""
        segmenters = list(map(self.segmenter, texts))
        written = [cut.as_written(text) for cut, text in zip(segmenters, texts, strict=True)]
        plain = [
            [plain_spelling(cut.plain(x)) for x in each]
            for cut, each in zip(segmenters, written, strict=True)
        ]
        for parts in zip(written, plain, super().encode(plain), strict=True):
            yield [self._sentence(*each) for each in zip(*parts, strict=True)]

    def _sentence(self, written: str, plain: str, ids: np.ndarray) -> tuple[np.ndarray, set[str]]:
        marks = {f"<{name}>" for name in tag_names(written)}
        if _WORD_IN_CAPITALS.search(plain):
            marks.add(_CAPITALS)
        if not plain.isascii() and self._unknown in ids:
            marks.update(character for character in plain if not character.isascii())
            ids = ids[ids != self._unknown]
        return ids, marks

    @functools.cached_property
    def _unknown(self) -> int:
        """The tokeniser's unknown token. A list of words has every word of the training texts."""
        return unknown_id(self.lexicon) + 1 if isinstance(self.lexicon, Tokenizer) else -1

    @functools.cached_property
    def _mark_ids(self) -> dict[str, int]:
        return {mark: self.size + 2 + index for index, mark in enumerate(self.marks)}


def plain_spelling(sentence: str) -> str:
    """Gives letters their usual form, and makes one punctuation mark of a run."""
    return str(_REPEATED_PUNCTUATION.sub(r"\1", unicodedata.normalize("NFKC", sentence)))
