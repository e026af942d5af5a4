"""Cutting raw text in any script into sentences.

A saved model names the version of the rules that it was trained with. Whatever moves a cut or
changes a sentence's text, here or in the modules used here, therefore needs a new version.

The lists of abbreviations are those of sentencex. One language's abbreviation is often another's
word, so a listed word counts only where its shape, or what follows it, agrees.
"""

import functools
import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import regex
import sentencex

from lengthxfer.text import markup, sentences_v1
from lengthxfer.text.sentences_v1 import BEFORE_A_MERE_DOT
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
_LANGUAGES = "bg da de el en es fi fr it nl pl pt ru sk uk"
_NEARBY = 100  # Characters on each side of the dot that tell the language.

# These stand before a name or a noun, where nothing else tells them from a sentence's last word.
_BEFORE_A_NAME = (
    "Capt|Col|Gen|Gov|Rev|Sen|[Aa]v|Avda|[Dd]ra|Srta|[Aa]vv|[Dd]ott|[Ss]ig|Ing|Doç|evtl|exkl|inkl"
    "|sog|[Uu]l|[Уу]л|[Пп]роф|डॉ|प्रो|श्री|ডা|திரு"  # noqa: RUF001
)
_ORDINARY_WORDS = {"arc", "art", "ill", "me", "miss", "no", "ok"}  # In the English list.

_NEVER_A_STOP = compile_pattern(
    rf"(?<=(?<![\w-])(?:{_BEFORE_A_NAME})"
    r"|(?:^|\n)[\s\ufeff]{0,99}(?:\p{Ll}|[ivx]{2,4}|[IVX]{1,4})"  # A list's "a."
    r"|\b\p{L}\. \p{Ll}"  # The second dot of "d. h."
    r"|[\p{Thai}\p{Lao}]"  # These scripts have no full stop.
    # In these, a word of one letter is an initial.
    r"|\b[\p{Arabic}\p{Hebrew}\p{Tamil}\p{Telugu}\p{Kannada}\p{Malayalam}&&\p{L}]\p{M}?)"
    r"|(?<=\s\p{Ll})\. \p{L}\."  # The first dot of "z. B."
    r"|(?<=\b\p{L}{1,2}\.\p{L}{1,2})\. [\p{Ll}\d]"  # "t.ex." and "Ph.D."
)
_GERMAN_ORDINAL = compile_pattern(
    r"(?<=\b(?i:am|im|ab|bis|seit|vom|zu[mr]|beim|de[mnrs]|die|das) \d{1,2})"
    r"|\. (?:Januar|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember)\b"
)
_AROUND_A_DOT = compile_pattern(
    r"(?<=(?:(?P<number>\d) ?|^|[\s\p{Ps}\p{Pi}])(?P<word>[\p{L}\p{M}]{1,7})|\b(?P<word>\d{1,2}))"
    r"\.[\s\p{Ps}\p{Pe}]{0,4}(?P<next>.?)"
)
_CONSONANTS = compile_pattern("[b-df-hj-np-tv-xzбвгджзклмнпрстфхцчшщβγδζθκλμνξπρστφχψ]+")  # noqa: RUF001
_ENGLISH = compile_pattern(r"\b(?i:the|and|this|that|it|with|not|but|you|they|have|very|I am)\b")
_INDIC = compile_pattern(r"[\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Gujarati}\p{Oriya}]{1,4}")
_DANDA = compile_pattern(r"[\N{DEVANAGARI DANDA}|]")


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


def is_abbreviation_dot(text: str, dot: int) -> bool:
    """Whether the sentence goes on after the dot at this offset."""
    if BEFORE_A_MERE_DOT.match(text, dot) or _NEVER_A_STOP.match(text, dot):
        return True
    found = _AROUND_A_DOT.match(text, dot)
    if not found:
        return False
    word, following, is_after_a_number = found["word"], found["next"], bool(found["number"])
    nearby = text[max(dot - _NEARBY, 0) : dot + _NEARBY]
    if word.isdigit():
        is_ordinal = following.islower() or _GERMAN_ORDINAL.match(text, dot)
        return bool(is_ordinal) and not _ENGLISH.search(nearby)
    if _INDIC.fullmatch(word):  # Where a danda ends sentences, a dot does not.
        return following.isdigit() or bool(_DANDA.search(nearby))
    if word.lower() in _ORDINARY_WORDS:
        return word == "No" and following.isdigit()
    if is_after_a_number and len(word) <= 3:  # A unit, as in "12 oz. jar".
        return following.islower()
    has_no_vowel = bool(_CONSONANTS.fullmatch(word.lower())) and not word.isupper()
    if following.islower() or following.isdigit():
        return (has_no_vowel and not _ENGLISH.search(nearby)) or _is_listed(word, nearby)
    return has_no_vowel and _is_listed(word, nearby)


def _is_listed(word: str, nearby: str) -> bool:
    """Among English words, only the English list counts."""
    languages = _languages_that_list(word)
    return "en" in languages or (bool(languages) and not _ENGLISH.search(nearby))


@functools.lru_cache(maxsize=10_000)
def _languages_that_list(word: str) -> frozenset[str]:
    """The languages that have this abbreviation. sentencex shows its lists only by splitting."""
    text = f"Xxx xxx {word}. Xxx xxx"
    return frozenset(x for x in _LANGUAGES.split() if len(sentencex.segment(x, text)) == 1)
