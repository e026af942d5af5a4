"""Raw text in any script: its normal form and its words."""

import itertools
import unicodedata

import regex

Span = tuple[int, int]

_LONGEST_SENTENCE, _WORDS_IN_A_RUN = 80, 30  # A longer sentence is cut into even runs of words.
_LONGEST_WORD = 40

IDEOGRAPH = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_OTHER = rf"[\p{{L}}\p{{N}}--{IDEOGRAPH}--{_UNSPACED}]"


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compiles a pattern that may subtract one set of characters from another."""
    return regex.compile(pattern, regex.VERSION1)


_VISIBLE = compile_pattern(r"[^\s\p{Cc}\p{Cf}]")
_TOKEN = compile_pattern(rf"(?:{_OTHER}\p{{M}}*)+|[^\s\p{{Cc}}\p{{Cf}}]\p{{M}}*")
# Scripts without spaces get a word's worth of characters, and so does an endless "word".
_WORD = compile_pattern(
    rf"(?:(?:{IDEOGRAPH}\p{{M}}*){{1,2}}|(?:{_UNSPACED}\p{{M}}*){{1,4}})\p{{P}}{{0,3}}"
    rf"|(?:[\S--{IDEOGRAPH}--{_UNSPACED}]\p{{M}}*){{1,{_LONGEST_WORD}}}"
)
_WITHOUT_SPACES = compile_pattern(f"[{IDEOGRAPH}{_UNSPACED}]")
_SURROGATE = compile_pattern(r"\p{Cs}")
_MANY_MARKS = compile_pattern(r"\p{M}{31,}")  # More than real text has on one letter.


def normalise(text: str) -> str:
    """NFC, with the halves of broken surrogate pairs replaced."""
    if text.isascii():
        return text
    text = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
    return unicodedata.normalize("NFC", _MANY_MARKS.sub(_sorted_marks, text))


def _sorted_marks(found: regex.Match[str]) -> str:
    """Puts marks in the order that NFC gives them, which takes `unicodedata` quadratic time."""
    marks = "".join(unicodedata.normalize("NFD", mark) for mark in found[0])
    groups = itertools.groupby(marks, key=lambda mark: unicodedata.combining(mark) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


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


def runs_of_words(text: str, start: int, end: int) -> list[Span]:
    """Cuts a sentence that is too long into even runs of words."""
    sentence = text[start:end]
    most_words = len(sentence)  # Counting them is slow, and a bound nearly always settles it.
    if sentence.isascii() or not _WITHOUT_SPACES.search(sentence):
        most_words = len(sentence.split()) + len(sentence) // _LONGEST_WORD
    if most_words <= _LONGEST_SENTENCE:
        return [(start, end)]
    starts = [word.start() for word in _WORD.finditer(text, start, end)]
    if len(starts) <= _LONGEST_SENTENCE:
        return [(start, end)]
    count = -(-len(starts) // _WORDS_IN_A_RUN)
    cuts = [start, *(starts[len(starts) * run // count] for run in range(1, count)), end]
    return [
        (left, left + len(text[left:right].rstrip())) for left, right in itertools.pairwise(cuts)
    ]
