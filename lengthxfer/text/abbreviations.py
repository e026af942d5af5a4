"""Telling the dot of an abbreviation or an ordinal from a full stop, in an unknown language.

The word lists are those of sentencex. One language's abbreviation is often another's word, so a
listed word counts only where its shape, or what follows it, agrees.
"""

import functools

import sentencex

from lengthxfer.text.sentences_v1 import BEFORE_A_MERE_DOT
from lengthxfer.text.words import compile_pattern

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
