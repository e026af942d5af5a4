import itertools
import unicodedata

import pytest
from hypothesis import given, settings, strategies

from lengthxfer.text import sentences
from lengthxfer.text.profile import Profile


def split(text):
    return [text[start:end] for start, end in sentences.sentence_spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        "Good. |Bad! |Really?! |Yes",
        "Dr. Lee paid $3.50 for J. K. Rowling, e.g. at www.shop.com. |So did I. |Fine.",
        'She said "Go." |(He went.) |The end… |or not',
        "it was good. |but lower case goes on.",
        "No space.|Here it is",
        "A wrapped\nline goes on\n|A list item\n\n|a paragraph",
        "1. First\n|2. Second",
        "Lovely. |But (unclosed. |Done. :-) \u200b",
        "... and so. |Next",
        "One.<br /><br />|Two",
        "这部电影很好看。|我很喜欢\uff01|「真的吗\uff1f」|是的",
        "정말 재미있다.|또 보고 싶다! |평점 4.5점 ㅋㅋ",
        "यह अच्छा है। |वह बुरा है।",
        "هل هو جيد؟ |نعم",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    assert split(expected.replace("|", "")) == [each.strip() for each in expected.split("|")]


@pytest.mark.parametrize(
    ("text", "count"),
    [("word " * 300, 10), ("好看" * 300, 10), ("มากเลย" * 200, 10), ("x" * 12_000, 10)],
    ids=["English", "Chinese", "Thai", "one word"],
)
def test_text_without_punctuation_is_cut_into_even_runs(text, count):
    lengths = list(map(len, split(text)))
    assert len(lengths) == count
    assert max(lengths) < 1.1 * min(lengths)


AWKWARD = [*'aZé.!?。\n\r \t")(:-\u200b\u0301한ᄒ好ก\ud83d😀1', "Mr.", "<br>", "word " * 50]


@settings(max_examples=300)
@given(strategies.lists(strategies.sampled_from(AWKWARD), max_size=30).map("".join))
def test_spans_lose_no_character_and_agree_between_nfc_and_nfd(text):
    normal = sentences.normalise(text)
    spans = sentences.sentence_spans(normal)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))
    assert all(start < end for start, end in spans)
    assert "".join("".join(split(normal)).split()) == "".join(normal.split())
    for original in text, unicodedata.normalize("NFD", text):
        found = sentences.spans_in_original(original, spans)
        assert [sentences.normalise(original[a:b]) for a, b in found] == split(normal)


def test_words_keep_their_marks_and_lose_their_punctuation():
    assert sentences.split_words("Café's GOOD!\u200b 好看 अच्छा") == (
        ["café", "'", "s", "good", "!", "好", "看", "अच्छा"]
    )


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["The food was cold and the staff rude.", "Loved it", "A naïve but sweet film"], True),
        (["Das Essen war kalt und was in der Suppe war, will ich nicht wissen."], False),
        (["La comida estaba fria y el servicio fue muy lento."], False),
        (["Het eten is koud of de bediening is traag, het was niet goed voor ons."], False),
        (["This is the best of the lot."] * 4 + ["정말 재미있다"], False),
        (["这部电影很好看"], False),
        (["123", "!!!"], False),
    ],
)
def test_only_clear_english_counts_as_english(texts, is_english):
    assert Profile.of(texts).is_english == is_english


@pytest.mark.parametrize("start", ["", "  ", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\u2028"])
def test_outer_space_and_line_ends_move_no_cut(start, end):
    text = start + end.join(["1. Good food", "2. Bad service, and", "slow", "", "too"])
    pieces = [piece.strip("\ufeff").split() for piece in split(text)]
    assert list(map(" ".join, pieces)) == ["1. Good food", "2. Bad service, and slow", "too"]
