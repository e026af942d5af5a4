"""Reading past the HTML and the escaped line breaks that exports leave in a text.

An HTML parser would not do: it takes `List<String>` and `x<y` for tags.
"""

import bisect
import html
import re
from collections.abc import Sequence

_BLOCKS = (
    "address|article|aside|blockquote|body|br|caption|center|dd|details|div|dl|dt|figcaption|figure"
    "|footer|h[1-6]|head|header|hr|html|li|main|nav|ol|p|pre|section|summary|table|tbody|td|tfoot"
    "|th|thead|title|tr|ul"
)
_INLINE = "a|abbr|b|big|cite|code|del|em|font|i|img|ins|mark|s|small|span|strike|strong|sub|sup|u"
_ATTRIBUTES = r"(?:\s++[\w:-]++=[^<>]*+|\s*+/?)"

_MARKUP = re.compile(
    rf"<(?i:/?(?:(?P<block>{_BLOCKS})|{_INLINE})){_ATTRIBUTES}>|<!(?:--|(?i:doctype))[^<>]*+>"
    r"|&lt;(?P<escaped_block>br) ?/?&gt;"
    r"|&(?:amp;)?(?P<entity>#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});"
    r"|\\(?<=\b[C-H]:\\)(?P<path>\S++)"  # C:\new
    r"|\\(?:r\\)?(?P<line>n)(?!(?:abla|eq|u)\b)"  # Not LaTeX's \nu.
)
_OPENING_TAG = re.compile(rf"<(?!/|(?i:br|hr)\b)[a-zA-Z]\w*+{_ATTRIBUTES}>\s*+")


def plain_text(text: str) -> str:
    """Drops tags and decodes entities. A block's tags become blank lines."""
    return _MARKUP.sub(_replacement, text)


def tag_names(text: str) -> list[str]:
    """Returns the names of the opening tags that `plain_text` drops, but for line breaks."""
    tags = (found[0] for found in _MARKUP.finditer(text)) if "<" in text else ()
    return [re.findall(r"\w+", tag)[0].lower() for tag in tags if _OPENING_TAG.match(tag)]


def offsets_in_source(text: str, offsets: Sequence[int]) -> list[int]:
    """Turns offsets of `plain_text(text)` into offsets of `text`, before any opening tags."""
    plain_ends, shifts = [0], [0]  # After each piece of markup.
    tags_start: dict[int, int] = {}  # Of each series of opening tags, by its end.
    for found in _MARKUP.finditer(text):
        shifts.append(shifts[-1] + len(found[0]) - len(_replacement(found)))
        plain_ends.append(found.end() - shifts[-1])
        if tag := _OPENING_TAG.match(text, found.start()):
            tags_start[tag.end()] = tags_start.pop(tag.start(), tag.start())
    shifted = (offset + shifts[bisect.bisect(plain_ends, offset) - 1] for offset in offsets)
    return [tags_start.get(offset, offset) for offset in shifted]


def _replacement(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "block" | "escaped_block":
            return "\n\n"
        case "line":
            return "\n"
        case "entity":
            return html.unescape(f"&{found['entity']};")
        case "path":
            return found[0]
        case _:
            return ""
