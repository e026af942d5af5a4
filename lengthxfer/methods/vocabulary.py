"""From texts to segments of token ids, and from tokens to their first vectors."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lengthxfer.batching.documents import Document
from lengthxfer.batching.layouts import PAD
from lengthxfer.pretrained.vectors import Vectors
from lengthxfer.text.segmentation import segment_spans
from lengthxfer.text.sentences import Span, sentence_spans
from lengthxfer.text.tokens import segment_texts

_RANDOM_RANGE = 0.25  # Kim's, for words without a pretrained vector.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EncodedTexts:
    """Source tokens take the low ids, so nothing in training depends on the scored texts."""

    source: list[Document]
    scored: list[Document]
    source_tokens: list[str]  # From id 1 on.
    source_table: np.ndarray  # [1 + source tokens, E]: the rows that training can touch.
    unseen_table: np.ndarray  # The rows after those: pretrained vectors, or else zeros.


def encode_texts(
    source: Sequence[str], scored: Sequence[str], vectors: Vectors, seed: int, *, raw: bool = False
) -> EncodedTexts:
    """Takes the benchmark's texts, whose punctuation stands between spaces, or `raw` ones."""
    spans = sentence_spans if raw else segment_spans
    ids: dict[str, int] = {}
    source_documents = _encode(source, spans, vectors, ids)
    source_tokens, source_rows = list(ids), 1 + len(ids)
    scored_documents = _encode(scored, spans, vectors, ids)

    table = initial_table(ids, source_rows, *vectors.lookup(ids), seed)
    return EncodedTexts(
        source_documents, scored_documents, source_tokens, *np.split(table, [source_rows])
    )


def initial_table(
    ids: Mapping[str, int], trained_rows: int, found: Mapping[str, np.ndarray], size: int, seed: int
) -> np.ndarray:
    """A token without a pretrained vector starts at random if it trains, and else at zero."""
    table = np.zeros((1 + len(ids), size), np.float32)
    random = np.random.default_rng(seed)
    table[:trained_rows] = random.uniform(-_RANDOM_RANGE, _RANDOM_RANGE, (trained_rows, size))
    table[PAD] = 0
    for token, vector in found.items():
        table[ids[token]] = vector
    _log.info(
        "Vocabulary: %d tokens, %d of them with pretrained vectors, in %d dimensions",
        *(trained_rows - 1, sum(ids[token] < trained_rows for token in found), size),
    )
    return table


def _encode(
    texts: Sequence[str], spans: Callable[[str], list[Span]], vectors: Vectors, ids: dict[str, int]
) -> list[Document]:
    """Tokenises each segment, adding new tokens to `ids`."""
    segments = [segment_texts(text, spans(text)) for text in texts]
    tokens = iter(vectors.tokenize([segment for text in segments for segment in text]))
    return [
        [
            np.array([ids.setdefault(token, 1 + len(ids)) for token in next(tokens)], np.int32)
            for _ in text
        ]
        for text in segments
    ]
