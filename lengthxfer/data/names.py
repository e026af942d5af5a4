"""What a class's label and description say about it, as words that an encoder can read."""

from collections.abc import Mapping, Sequence
from typing import Any

from lengthxfer.text.words import compile_pattern, normalise

NAME_WEIGHT = 16  # In a regression, a name counts as this many texts.
_BREAK = compile_pattern(r"[\s_./:|]+|(?<=\p{Ll})(?=\p{Lu}\p{Ll})")
_NOT_A_LETTER = compile_pattern(r"[^\p{L}\p{M}]")


def class_words(classes: Sequence[Any], descriptions: Mapping[Any, str]) -> list[str]:
    """Returns a short text for each class, which is empty if nothing says what it means.

    A number or a letter means nothing, and nor do labels such as LABEL_0 and LABEL_1.
    """
    names = [_BREAK.sub(" ", x).strip() if isinstance(x, str) else "" for x in classes]
    letters = [_NOT_A_LETTER.sub("", name).casefold() for name in names]
    is_numbered = len(letters) > 1 and len(set(letters)) == 1
    names = [
        "" if is_numbered or len(x.encode()) < 2 else name
        for name, x in zip(names, letters, strict=True)
    ]
    parts = zip(names, (descriptions.get(label, "").strip() for label in classes), strict=True)
    return [normalise(": ".join(filter(None, each))) for each in parts]
