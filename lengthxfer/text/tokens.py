"""From text to token ids, in training and in prediction alike.

A saved model stores the names of these two classes and of their fields.
"""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.text.cleaning import plain_words
from lengthxfer.text.segments import Segmenter, Text
from lengthxfer.text.sentences import SPLITTER_VERSION
from lengthxfer.text.subwords import token_ids
from lengthxfer.text.words import single_spaced

Document = list[np.ndarray]  # The token ids of each segment.
Lexicon = Tokenizer | list[str]  # A vocabulary of subwords, or of words.


@dataclasses.dataclass(frozen=True)
class SentenceTokens:
    """Turns a text into the token ids of each of its segments, for the document models.

    A token's id is one more than its index in the lexicon. An unknown word has the next id.

    Attributes:
        pretokenised: The model trained on the benchmark, whose punctuation stands between
            spaces. Segments, and raw texts that look the same, are read by its rules.
        splitter, passage: A `Segmenter`'s version and passage.
    """

    lexicon: Lexicon
    pretokenised: bool = False
    splitter: int = SPLITTER_VERSION
    passage: int | None = None

    @classmethod
    def of(cls, lexicon: Lexicon, segmenter: Segmenter) -> Self:
        return cls(lexicon, segmenter.pretokenised, segmenter.version, segmenter.passage)

    @functools.cached_property
    def size(self) -> int:
        """The number of tokens in the lexicon."""
        lexicon = self.lexicon
        return lexicon.get_vocab_size() if isinstance(lexicon, Tokenizer) else len(lexicon)

    def subwords(self, ids: np.ndarray) -> np.ndarray:
        """Returns the ids that the lexicon has, which are all that an encoder can read."""
        return np.asarray(ids[ids <= self.size])

    def spelling(self, token: int) -> str:
        """Returns the token of an id, or nothing if the lexicon lacks it."""
        if token > self.size:
            return ""
        if isinstance(self.lexicon, Tokenizer):
            return self.lexicon.id_to_token(token - 1) or ""
        return self.lexicon[token - 1]

    def segmenter(self, text: Text) -> Segmenter:
        is_pretokenised = self.pretokenised and (
            not isinstance(text, str) or bool(re.search(r"\s[.,!?](\s|$)", text))
        )
        return Segmenter(is_pretokenised, self.splitter, self.passage)

    def encode(self, texts: Sequence[Text]) -> list[Document]:
        if not isinstance(self.lexicon, Tokenizer):
            return list(map(self._encode_words, texts))
        documents = [self.segmenter(text)(text) for text in texts]
        ids = token_ids(self.lexicon, [segment for each in documents for segment in each])
        return [[next(ids) + 1 for _ in document] for document in documents]

    def _encode_words(self, text: Text) -> Document:
        segmenter, ids = self.segmenter(text), self._ids
        unknown = len(ids) + 1
        return [
            np.array([ids.get(word, unknown) for word in segmenter.words(segment)], np.int32)
            for segment in segmenter(text)
        ]

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return _numbered(self.lexicon)


@dataclasses.dataclass(frozen=True)
class SequenceTokens:
    """Turns a text into rows of token ids, for the sequence models. Unknown words are dropped.

    Attributes:
        before, after: The special ids around each row, such as [CLS] and [SEP].
        chunk_length: If set, a row is a run of chunks of this length, each with its special ids.
        splitter: A `Segmenter`'s version. Only explanations use it.
    """

    lexicon: Lexicon
    max_length: int
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    chunk_length: int | None = None
    splitter: int = SPLITTER_VERSION

    def segmenter(self, text: Text) -> Segmenter:
        return Segmenter(version=self.splitter)

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns all the ids of each text, without the special ones."""
        if isinstance(self.lexicon, Tokenizer):
            return list(token_ids(self.lexicon, list(map(single_spaced, texts))))
        ids = self._ids
        return [
            np.array([ids[word] for word in plain_words(text) if word in ids], np.int32)
            for text in texts
        ]

    @property
    def capacity(self) -> int:
        """How many of a text's own tokens fit in a row."""
        chunks, rest = divmod(self.max_length, self.chunk_length or self.max_length)
        return chunks * self._chunk_capacity + max(rest - len(self.before) - len(self.after), 0)

    def windows(self, ids: np.ndarray) -> list[np.ndarray]:
        """Returns the fewest rows, of even length, that hold every token."""
        return list(map(self._row, even_windows(ids, self.capacity)))

    def truncated(self, ids: np.ndarray, long_texts: str) -> np.ndarray:
        """Returns one row with the start of a text.

        With "head_tail", three quarters of the row go to its end (Sun et al., 2019).
        """
        head = self.max_length // 4 if long_texts == "head_tail" else self.capacity
        excess = max(len(ids) - self.capacity, 0)
        return self._row(np.delete(ids, slice(head, head + excess)))

    def tokens_lost(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns how many tokens `truncated` drops from each text, and how many each has."""
        lengths = np.array([len(ids) for ids in self.encode(texts)])
        return np.maximum(lengths - self.capacity, 0), lengths

    def _row(self, ids: np.ndarray) -> np.ndarray:
        chunks = np.split(ids, range(self._chunk_capacity, len(ids), self._chunk_capacity))
        pieces = [piece for chunk in chunks for piece in (self.before, chunk, self.after)]
        return np.concatenate(pieces).astype(np.int32)

    @property
    def _chunk_capacity(self) -> int:
        return (self.chunk_length or self.max_length) - len(self.before) - len(self.after)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return _numbered(self.lexicon)


def even_windows(ids: np.ndarray, capacity: int) -> list[np.ndarray]:
    """Cuts ids into the fewest even windows of at most `capacity`. No ids give one empty window."""
    return np.array_split(ids, max(1, -(-len(ids) // capacity)))


def _numbered(words: Lexicon) -> dict[str, int]:
    assert isinstance(words, list)
    return {word: index for index, word in enumerate(words, start=1)}
