"""Raw text in any script: its normal form, its words and its sentences."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import regex

Span = tuple[int, int]

_LONGEST_SENTENCE, _WORDS_IN_A_RUN = 80, 30  # A longer sentence is cut into even runs of words.
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|jr|sr|vs|cf|fig|vol|approx|inc|ltd|bzw|ca|sra|mme"

_IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_OTHER = rf"[\p{{L}}\p{{N}}--{_IDEOGRAPH}--{_UNSPACED}]"


def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERSION1)


_VISIBLE = _compile(r"[^\s\p{Cc}\p{Cf}]")
_LETTER_OR_DIGIT = _compile(r"[\p{L}\p{N}]")
_TOKEN = _compile(rf"(?:{_OTHER}\p{{M}}*)+|[^\s\p{{Cc}}\p{{Cf}}]\p{{M}}*")
# Scripts without spaces get a word's worth of characters, and so does an endless "word".
_WORD = _compile(
    rf"(?:(?:{_IDEOGRAPH}\p{{M}}*){{1,2}}|(?:{_UNSPACED}\p{{M}}*){{1,4}})\p{{P}}{{0,3}}"
    rf"|(?:[\S--{_IDEOGRAPH}--{_UNSPACED}]\p{{M}}*){{1,40}}"
)
_BREAK = _compile(
    r"(?P<stop>[\p{Sentence_Terminal}\N{HORIZONTAL ELLIPSIS}]+)[\p{Pe}\p{Pf}\"']*"
    r"|(?P<line>\R\s*)|(?:<br ?/?>\s*)+"
)
_BEFORE_A_MERE_DOT = _compile(
    rf"(?<=(?<![\p{{L}}\p{{N}}'\N{{RIGHT SINGLE QUOTATION MARK}}])(?i:{_ABBREVIATIONS})"
    r"|(?:^|[\s\ufeff])[\p{Lu}--I]|\b\p{LC}\.\p{LC}"  # An initial, and "e.g."
    r"|(?:^|[\n-\r\x85\u2028\u2029])[\s\ufeff]{0,99}\d{1,2})"  # A list's "1."
)
_STARTS_WITHOUT_SPACE = _compile(
    rf"\s|$|{_IDEOGRAPH}|(?<!\d.)\p{{Hangul}}|(?<=\p{{Ll}}{{2}}[.!?]{{1,3}})\p{{Lu}}\p{{Ll}}"
)
_SURROGATE = _compile(r"\p{Cs}")


def normalise(text: str) -> str:
    """NFC, with the halves of broken surrogate pairs replaced."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text))


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def count_words(text: str) -> int:
    """Words between spaces. Two Chinese or Japanese characters count as one."""
    return sum(1 for _ in _WORD.finditer(text))


def split_words(text: str) -> list[str]:
    """Lower-case words, with each mark, and each character of a spaceless script, on its own."""
    return list(_TOKEN.findall(text.lower()))


def sentence_spans(text: str) -> list[Span]:
    """Spans of a normalised text that leave out nothing but the white space between them."""
    spans: list[Span] = []
    last_has_words = False
    for start, end in itertools.pairwise([0, *_sentence_ends(text), len(text)]):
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
    return [run for span in spans for run in _runs_of_words(text, *span)]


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


def _sentence_ends(text: str) -> Iterator[int]:
    for found in _BREAK.finditer(text):
        stop, line, end = found["stop"], found["line"], found.end()
        if line:  # A line that goes on in lower case was only wrapped.
            ends = len(f"{line}.".splitlines()) > 2 or not text[end : end + 1].islower()
        elif stop == "." and _BEFORE_A_MERE_DOT.match(text, found.start()):
            ends = False
        elif stop and stop[-1] in ".!?\N{HORIZONTAL ELLIPSIS}":
            ends = bool(_STARTS_WITHOUT_SPACE.match(text, end))
        else:
            ends = True
        if ends:
            yield end


def _runs_of_words(text: str, start: int, end: int) -> list[Span]:
    if end - start <= _LONGEST_SENTENCE:
        return [(start, end)]
    starts = [word.start() for word in _WORD.finditer(text, start, end)]
    if len(starts) <= _LONGEST_SENTENCE:
        return [(start, end)]
    count = -(-len(starts) // _WORDS_IN_A_RUN)
    cuts = [start, *(starts[len(starts) * run // count] for run in range(1, count)), end]
    return [
        (left, left + len(text[left:right].rstrip())) for left, right in itertools.pairwise(cuts)
    ]
