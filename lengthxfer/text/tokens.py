"""How a trained model turns normalised text into the ids that it was trained on."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.batching.documents import Document
from lengthxfer.text import sentences
from lengthxfer.text.cleaning import plain_words
from lengthxfer.text.segmentation import segment_spans
from lengthxfer.text.subwords import token_ids

Lexicon = Tokenizer | list[str]  # Subwords, or words.


@dataclasses.dataclass(frozen=True)
class SentenceTokens:
    """For the length-transfer models. A token's id is one more than its place in the lexicon.

    Attributes:
        pretokenised: The model trained on the benchmark, whose punctuation stands between
            spaces. A text that looks the same is read by the benchmark's rules.
    """

    lexicon: Lexicon
    pretokenised: bool = False

    def spans(self, text: str) -> list[sentences.Span]:
        return segment_spans(text) if self._is_spaced(text) else sentences.sentence_spans(text)

    def encode(self, texts: Sequence[str]) -> list[Document]:
        segments = [segment_texts(text, self.spans(text)) for text in texts]
        if isinstance(self.lexicon, Tokenizer):
            ids = token_ids(self.lexicon, [segment for each in segments for segment in each])
            return [[next(ids) + 1 for _ in each] for each in segments]
        unknown = len(self.lexicon) + 1  # Its row is zero.
        splits = [str.split if self._is_spaced(text) else sentences.split_words for text in texts]
        return [
            [np.array([self._ids.get(word, unknown) for word in split(x)], np.int32) for x in each]
            for each, split in zip(segments, splits, strict=True)
        ]

    def _is_spaced(self, text: str) -> bool:
        return self.pretokenised and bool(re.search(r"\s[.,!?](\s|$)", text))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return _numbered(self.lexicon)


@dataclasses.dataclass(frozen=True)
class SequenceTokens:
    """For the second paper's models. Words outside a lexicon of words are dropped.

    Attributes:
        before, after: The ids that frame each row, within `max_length`.
        chunk_length: A row is then a run of chunks of this length, each in its own frame.
    """

    lexicon: Lexicon
    max_length: int
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    chunk_length: int | None = None

    def spans(self, text: str) -> list[sentences.Span]:
        return sentences.sentence_spans(text)

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Uncut, and without the frame."""
        if isinstance(self.lexicon, Tokenizer):
            return list(token_ids(self.lexicon, list(map(sentences.single_spaced, texts))))
        ids = self._ids
        return [np.array([ids[x] for x in plain_words(t) if x in ids], np.int32) for t in texts]

    @property
    def room(self) -> int:
        """For a text's own tokens."""
        chunks, rest = divmod(self.max_length, self.chunk_length or self.max_length)
        frame = len(self.before) + len(self.after)
        return chunks * self._room_in_a_chunk + max(rest - frame, 0)

    def framed(self, ids: np.ndarray) -> np.ndarray:
        chunks = np.split(ids, range(self._room_in_a_chunk, len(ids), self._room_in_a_chunk))
        parts = [part for chunk in chunks for part in (self.before, chunk, self.after)]
        return np.concatenate(parts).astype(np.int32)

    @property
    def _room_in_a_chunk(self) -> int:
        return (self.chunk_length or self.max_length) - len(self.before) - len(self.after)

    def windows(self, ids: np.ndarray) -> list[np.ndarray]:
        """The fewest rows, of even length, that hold every token."""
        return list(map(self.framed, np.array_split(ids, max(1, -(-len(ids) // self.room)))))

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return _numbered(self.lexicon)


def segment_texts(text: str, spans: Sequence[sentences.Span]) -> list[str]:
    return [sentences.single_spaced(text[start:end]) for start, end in spans]


def _numbered(words: Lexicon) -> dict[str, int]:
    assert isinstance(words, list)
    return {word: index for index, word in enumerate(words, start=1)}
