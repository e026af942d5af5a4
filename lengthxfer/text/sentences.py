"""Cutting raw text in any script into sentences.

A saved model names the version of the rules that it was trained with. Whatever moves a cut or
changes a sentence's text, here or in the modules used here, therefore needs a new version.
"""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import regex

from lengthxfer.text import markup, sentences_v1
from lengthxfer.text.abbreviations import is_abbreviation_dot
from lengthxfer.text.words import (
    Span,
    compile_pattern,
    is_blank,
    normalise,
    runs_of_words,
    single_spaced,
)

SPLITTER_VERSION = 2

_BREAK = compile_pattern(
    r"(?P<stop>[\p{Sentence_Terminal}\N{HORIZONTAL ELLIPSIS}\N{TIBETAN MARK SHAD}]+)"
    r"(?P<closing>[\p{Pe}\p{Pf}\"']+|[\p{Pi}](?=\s))?"  # German closes with an opening quote.
    r"|(?P<line>\R\s*)"
    r"|\|(?<=[\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Oriya}] ?\|)\|*"  # Typed for a danda.
    r"|;(?<=\p{Greek}{2};)"  # The Greek question mark.
)
# Thai and Lao end a sentence with a space, but also set names and numbers between spaces.
_THAI_BREAK = compile_pattern(r" (?<=[\p{Thai}\p{Lao}]{12} ) *(?=[[\p{Thai}\p{Lao}]&&\p{Lo}])")
_ITEM_OR_TURN = compile_pattern(  # "a)", "iv." or "support agent:"
    r"(?:\p{L}|[ivx]{2,4})[.)]\s|[\w.@-]{1,30}(?: \w{1,15})? ?[:>]\s"
)
_AFTER_A_QUOTATION = compile_pattern(  # '"Why?" he asked', and Japanese and Korean particles.
    r" ?(?:\p{Pd} )?\p{Ll}|[とっのをがはもにでや]|\p{Hangul}| (?:하고|라고|하며|라며)"
)
_INSIDE_CORNER_BRACKETS = compile_pattern(r"[^「『」』\n]{1,80}[」』]")
_BETWEEN_WORDS = compile_pattern(r"[\s\N{ZERO WIDTH SPACE}\N{TIBETAN MARK INTERSYLLABIC TSHEG}]+")
_FARTHEST_SPACE = 40  # Characters that a run may grow by, so as not to end inside a word.


def sentence_spans(text: str, version: int = SPLITTER_VERSION) -> list[Span]:
    """Spans of a normalised text that leave out nothing but the white space between them."""
    if version == 1:
        return sentences_v1.sentence_spans(text)
    starts = list(_sentence_starts(markup.plain_text(text)))
    cuts = [0, *markup.offsets_in_source(text, starts[1:]), len(text)]
    spans = (_stripped(text, start, end) for start, end in itertools.pairwise(cuts))
    return [(start, end) for start, end in spans if start < end]


def sentence_text(text: str, span: Span, version: int = SPLITTER_VERSION) -> str:
    """What the tokeniser gets for a span: single-spaced and, from version 2, without markup."""
    sentence = text[span[0] : span[1]]
    if version > 1:
        plain = markup.plain_text(sentence)
        if plain != sentence and not is_blank(plain):  # Markup alone is better than no token.
            sentence = normalise(plain)
    return single_spaced(sentence)


def spans_in_original(original: str, spans: Sequence[Span]) -> list[Span]:
    """Turns spans of `normalise(original)` into spans of `original`."""
    normal = normalise(original)
    if normal == original or not spans:
        return list(spans)

    def decomposed_offsets(text: str) -> np.ndarray:  # The two texts agree on these.
        lengths = (len(unicodedata.normalize("NFD", character)) for character in text)
        return np.cumsum(np.fromiter(itertools.chain([0], lengths), np.int32))

    found = np.searchsorted(
        decomposed_offsets(original), decomposed_offsets(normal)[np.array(spans)]
    )
    return [(start, end) for start, end in found.tolist()]


def _sentence_starts(text: str) -> Iterator[int]:
    """Where each sentence of a plain text starts, and each run of words in a long sentence."""
    ends = [found.end() for found in _BREAK.finditer(text) if _ends_a_sentence(text, found)]
    if not text.isascii():
        ends += [found.end() for found in _THAI_BREAK.finditer(text)]
    for sentence in sentences_v1.spans_between(text, sorted(ends)):
        yield sentence[0]
        for start, end in runs_of_words(text, *sentence)[1:]:
            space = _BETWEEN_WORDS.search(text, start - 1, min(start + _FARTHEST_SPACE, end - 1))
            yield space.end() if space else start


def _ends_a_sentence(text: str, found: regex.Match[str]) -> bool:
    stop, closing, line, end = found["stop"], found["closing"], found["line"], found.end()
    if line:  # A line that goes on in lower case was only wrapped.
        is_paragraph = len(f"{line}.".splitlines()) > 2
        return (
            is_paragraph
            or not text[end : end + 1].islower()
            or bool(_ITEM_OR_TURN.match(text, end))
        )
    if not stop:
        return True
    if closing and _AFTER_A_QUOTATION.match(text, end):
        return False
    if stop[-1] not in ".!?\N{HORIZONTAL ELLIPSIS}":
        return not _INSIDE_CORNER_BRACKETS.match(text, end)
    if not sentences_v1.STARTS_WITHOUT_SPACE.match(text, end):
        return False
    return stop != "." or not is_abbreviation_dot(text, found.start())


def _stripped(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())
