"""Version 1 of the sentence splitter. Saved models rely on its cuts: never change them."""

import itertools
from collections.abc import Iterable, Iterator

from lengthxfer.text.words import IDEOGRAPH, Span, compile_pattern, runs_of_words

_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|jr|sr|vs|cf|fig|vol|approx|inc|ltd|bzw|ca|sra|mme"

_LETTER_OR_DIGIT = compile_pattern(r"[\p{L}\p{N}]")
_BREAK = compile_pattern(
    r"(?P<stop>[\p{Sentence_Terminal}\N{HORIZONTAL ELLIPSIS}]+)[\p{Pe}\p{Pf}\"']*"
    r"|(?P<line>\R\s*)|(?:<br ?/?>\s*)+"
)
BEFORE_A_MERE_DOT = compile_pattern(
    rf"(?<=(?<![\p{{L}}\p{{N}}'\N{{RIGHT SINGLE QUOTATION MARK}}])(?i:{_ABBREVIATIONS})"
    r"|(?:^|[\s\ufeff])[\p{Lu}--I]|\b\p{LC}\.\p{LC}"  # An initial, and "e.g."
    r"|(?:^|[\n-\r\x85\u2028\u2029])[\s\ufeff]{0,99}\d{1,2})"  # A list's "1."
)
STARTS_WITHOUT_SPACE = compile_pattern(
    rf"\s|$|{IDEOGRAPH}|(?<!\d.)\p{{Hangul}}|(?<=\p{{Ll}}{{2}}[.!?]{{1,3}})\p{{Lu}}\p{{Ll}}"
)


def sentence_spans(text: str) -> list[Span]:
    """Spans of a normalised text that leave out nothing but the white space between them."""
    sentences = spans_between(text, _sentence_ends(text))
    return [run for span in sentences for run in runs_of_words(text, *span)]


def spans_between(text: str, ends: Iterable[int]) -> list[Span]:
    """Cuts a text at the offsets, strips the pieces, and joins up those that have no words."""
    spans: list[Span] = []
    last_has_words = False
    for start, end in itertools.pairwise([0, *ends, len(text)]):
        piece = text[start:end]
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        if start >= end:
            continue
        has_words = bool(_LETTER_OR_DIGIT.search(piece))
        if spans and not (has_words and last_has_words):  # ":-)" stays with its sentence.
            spans[-1], last_has_words = (spans[-1][0], end), has_words or last_has_words
        else:
            spans.append((start, end))
            last_has_words = has_words
    return spans


def _sentence_ends(text: str) -> Iterator[int]:
    for found in _BREAK.finditer(text):
        stop, line, end = found["stop"], found["line"], found.end()
        if line:  # A line that goes on in lower case was only wrapped.
            ends = len(f"{line}.".splitlines()) > 2 or not text[end : end + 1].islower()
        elif stop == "." and BEFORE_A_MERE_DOT.match(text, found.start()):
            ends = False
        elif stop and stop[-1] in ".!?\N{HORIZONTAL ELLIPSIS}":
            ends = bool(STARTS_WITHOUT_SPACE.match(text, end))
        else:
            ends = True
        if ends:
            yield end
