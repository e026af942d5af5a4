"""Which encoding some bytes are in.

Only what can be told with confidence is guessed: Unicode, Korean CP949 and Western
Windows-1252. A general detector names something for any bytes, and is often wrong on few.
"""

import codecs
import re
from collections.abc import Iterable

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's, which it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SAMPLE_BYTES = 1 << 18
_STRETCH = re.compile(rb"[^\x00-\x20]+")  # No encoding here uses these bytes inside a character.
# What other encodings look like as Windows-1252: signs that prose has no use for, long runs
# of accented letters, and capitals inside words.
_NOT_WESTERN = re.compile(
    "[\xa4\xa6\xa8\xac\xaf\xb6\xb8\u0192\u2020\u2021\u02c6\u2030\u02dc]"
    "|[\xb1-\xb3\xb9\xbc-\xbe\xd7\xf7](?=[^\\W\\d])"
    "|[\xb0-\xba\xbc-\xff]{4,}|[\xa1-\xbf][\xb0-\xba\xbc-\xbe]"
    "|(?<=[a-z])[\xc0-\xde\u0160\u0152\u017d\u0178]"
)


def marked_encoding(start: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def unmarked_utf_16(start: bytes) -> str | None:
    """Spaces and line ends put zeros on one side of their pairs of bytes."""
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) // 40, 4 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def is_clearly_utf_8(data: bytes) -> bool:
    """A syllable or two of another encoding can be valid UTF-8 by chance."""
    text = _decoded(data, "utf-8") or ""
    is_by_chance = re.fullmatch("[^A-Za-z\u0800-\U0010ffff]*", text)
    return sum(not x.isascii() for x in text) > (2 if is_by_chance else 0)


def guess_encoding(blocks: Iterable[bytes]) -> str:
    """UTF-8 unless the bytes clearly are something else; decoding then finds the bad line."""
    words = _words_beyond_ascii(blocks)
    # Much valid UTF-8 beside some that isn't means a damaged or mixed file.
    if 3 * sum(_decoded(word, "utf-8") is not None for word in words) >= len(words):
        return "utf-8"
    sample = b" ".join(words)
    tests = {"cp949": _is_korean, "cp1252": _is_western}
    fitting = [name for name, fits in tests.items() if (x := _decoded(sample, name)) and fits(x)]
    return fitting[0] if len(fitting) == 1 else "utf-8"


def _words_beyond_ascii(blocks: Iterable[bytes]) -> list[bytes]:
    words: list[bytes] = []
    size, rest = 0, b""
    for block in blocks:
        # A block may end inside a character, so its last word waits for the next.
        data = rest + block
        cut = max(data.rfind(b" "), data.rfind(b"\n")) + 1
        data, rest = data[:cut], data[cut:]
        if not data.isascii():
            found = [word for word in _STRETCH.findall(data) if not word.isascii()]
            words, size = words + found, size + sum(map(len, found))
        if size > _SAMPLE_BYTES or len(rest) > _SAMPLE_BYTES:
            return words
    return words if rest.isascii() else [*words, rest]


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None


def _is_korean(text: str) -> bool:
    """Other encodings come out as Chinese characters, or as syllables that nobody writes."""
    letters = [letter for letter in text if letter.isalpha() and not letter.isascii()]
    syllables = sum("가" <= x <= "힣" and len(x.encode("euc_kr")) == 2 for x in letters)
    jamo = sum("\u3131" <= letter <= "\u3163" for letter in letters)
    return syllables + jamo >= 0.9 * len(letters) > 0


def _is_western(text: str) -> bool:
    beyond_ascii = sum(not character.isascii() for character in text)
    return sum(map(len, _NOT_WESTERN.findall(text))) <= 0.05 * beyond_ascii
