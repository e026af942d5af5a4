# ruff: noqa: RUF001
import hashlib
import itertools
import random
import unicodedata

import pytest
from hypothesis import given, settings, strategies

from lengthxfer.text import sentences
from lengthxfer.text.words import normalise, split_words


def split(text, version=sentences.SPLITTER_VERSION):
    return [text[start:end] for start, end in sentences.sentence_spans(text, version)]


def read(text, version=sentences.SPLITTER_VERSION):
    spans = sentences.sentence_spans(text, version)
    return [sentences.sentence_text(text, span, version) for span in spans]


both_versions = pytest.mark.parametrize("version", [1, 2])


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
@both_versions
def test_sentences_end_where_a_reader_would_end_them(expected, version):
    text = expected.replace("|", "")
    assert split(text, version) == [each.strip() for each in expected.split("|")]


@pytest.mark.parametrize(
    "expected",
    [
        (
            "<p>The room was clean.</p>¦<p>The staff were rude.</p>¦<ul><li>No "
            "wifi</li>¦<li>No parking</li></ul>"
        ),
        "The room was clean.\\n\\n¦The staff were rude.\\n¦Never again.",
        "It&#39;s good.&nbsp;¦The lid leaks.&nbsp;¦Would not buy &amp; would not gift.",
        (
            "agent: hello how can i help\n¦customer: my order never came\n¦agent: sorry about "
            "that\n¦customer: this is useless"
        ),
        "Problems:\n¦a) the lid leaks\n¦b) the cord is short\n¦c) the light flickers",
        ("डॉ. शर्मा ने यह फ़ोन सुझाया। ¦कीमत रु. 500 है। ¦बैटरी अच्छी है | ¦कैमरा खराब है | ¦मत खरीदो"),
        (
            "I ordered on Jan. 5 from Acme Co. and got No. 7, a 12 oz. jar, lids, etc. but "
            "no spoon. ¦Lee et al. [2004] agree."
        ),
        "Am 3. Mai kam z. B. das Paket Nr. 4 inkl. Rechnung. ¦Es war kaputt.",
        "قال د. سامي إن الخدمة جيدة. ¦هل جربتها؟ ¦لم تعجبني، والسعر مرتفع!",
        "「本当に？」と聞いたら「はい！」と答えた。",
        (
            "อาหารอร่อยมากและพนักงานบริการดี ¦แต่ที่จอดรถหายากมาก "
            "¦ราคาค่อนข้างแพงเมื่อเทียบกับร้านอื่น ¦จะกลับมาอีกแน่นอน"
        ),
        "ดร. สมชาย ใจดี บอกว่าอาหารอร่อยมาก ๆ เลย",
        ("Купил в г. Москве на ул. Ленина, д. 5, за 500 руб. и т. д. по списку. ¦Всё сломалось."),
        "Проф. Иванов, т.е. автор, заплатил 5 тыс. руб. за книгу. ¦Это дорого.",
        (
            "La Dra. Gómez vive en la Avda. Libertad, núm. 5, y Ud. lo sabe. ¦¿Llegó el "
            "paquete? ¦No."
        ),
        "M. Dupont, av. Foch, a payé env. 20 euros, p. ex. pour le tél. fixe. ¦C'est cher.",
        "Il dott. Rossi e la sig.ra Bianchi, ecc. sono a pag. 4. ¦Tutto bene.",
        "O Sr. Silva mora na Av. Paulista, pág. 3, etc. e gostou. ¦Muito bom.",
        "Dhr. Jansen kocht o.a. een lamp, bijv. nr. 5. ¦Het was kapot.",
        "Doç. Dr. Ayşe 3. katta, elma vb. şeyler aldı. ¦Çok iyi.",
        "Jag köpte t.ex. en lampa, bl.a. kl. 5. ¦Den var trasig.",
        "Ο κ. Παπάς αγόρασε π.χ. ένα βιβλίο. ¦Είναι καλό; ¦Ναι.",
        "ডা. রহমান মো. করিমকে দেখেছেন। ¦ভালো।",
        "திரு. ராமன் ரூ. 500 கொடுத்தார். ¦நல்லது.",
        "Koupil jsem např. knihu za 5 tis. korun. ¦Je dobrá.",
        '"Really?" he asked. ¦I nodded.',
        "«Правда?» — спросил он. ¦Да.",
        (
            "I said no. ¦It was art. ¦We sat in the sun. ¦I was ill. ¦So it is. ¦I gave it a "
            "3. ¦Bad plot. ¦Tell me. ¦Bye."
        ),
        "i liked it. ¦it was ok. ¦so did he. ¦no. ¦go see it",
        "Мне понравилось. ¦очень хороший дом. ¦всё",
        "「はい。そうです。」と言った。¦本当だ。",
        '"정말?" 하고 물었다. ¦네.',
        "Steps:\n¦i. open the lid\n¦ii. pour",
        "Good. ¦<b>Bad.</b> ¦<i>Ugly</i>",
        "It broke on May 3. ¦I am 12. ¦It weighs 5 lbs. ¦Sad.",
        "यह अच्छा है. ¦वह बुरा है.",
    ],
)
def test_version_2_knows_markup_lists_turns_quotations_and_abbreviations(expected):
    assert split(expected.replace("¦", "")) == [each.strip() for each in expected.split("¦")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<P class="a.b">Very <b>go</b>od.</P><li>No wifi', ["Very good.", "No wifi"]),
        ("It&#39;s good.&nbsp;Tom &amp;amp; Jerry", ["It's good.", "Tom & Jerry"]),
        ("Cafe&#x301;&lt;br /&gt;&lt;b&gt; is bold", ["Café", "<b> is bold"]),
        (r"One.\r\nTwo\nlines", ["One.", "Two lines"]),
        ("<!-- a. B -->Text", ["Text"]),
        ("<br />", ["<br />"]),
    ],
)
def test_the_tokeniser_gets_no_markup(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    "text", ["List<String> x", "if a<b and c>d", "R&D; AT&T", r"In C:\new\notes", r"Let $\nu$ be"]
)
def test_what_only_looks_like_markup_stays(text):
    assert read(text) == [text]


def test_version_1_keeps_markup():
    assert read("It&#39;s\n good.<br />Yes", 1) == ["It&#39;s good.<br />", "Yes"]


def test_a_long_sentence_is_cut_at_spaces_where_it_has_any():
    text = " ".join(["អាហារឆ្ងាញ់ណាស់ហើយ"] * 100)
    assert len(split(text)) > 1
    assert " ".join(split(text)) == text


@pytest.mark.parametrize(
    ("text", "count"),
    [("word " * 300, 10), ("好看" * 300, 10), ("มากเลย" * 200, 10), ("x" * 12_000, 10)],
    ids=["English", "Chinese", "Thai", "one word"],
)
@both_versions
def test_text_without_punctuation_is_cut_into_even_runs(text, count, version):
    lengths = list(map(len, split(text, version)))
    assert len(lengths) == count
    assert max(lengths) < 1.1 * min(lengths)


AWKWARD = [*'aZé.!?。\n\r \t")(:-\u200b\u0301한ᄒ好ก\ud83d😀1', "Mr.", "<br>", "word " * 50]
AWKWARD += ["<p>", "</p>", "<b>", "&nbsp;", "&amp;", r"\n", "「", "」", "|", "a) ", "ก" * 12]


@both_versions
@settings(max_examples=300, derandomize=True, deadline=None)
@given(strategies.lists(strategies.sampled_from(AWKWARD), max_size=30).map("".join))
def test_spans_lose_no_character_and_agree_between_nfc_and_nfd(version, text):
    normal = normalise(text)
    spans = sentences.sentence_spans(normal, version)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))
    assert all(start < end for start, end in spans)
    assert "".join("".join(split(normal, version)).split()) == "".join(normal.split())
    for original in text, unicodedata.normalize("NFD", text):
        found = sentences.spans_in_original(original, spans)
        assert [normalise(original[a:b]) for a, b in found] == split(normal, version)


WORDS = ["Good", " bad", "é", "好", "7", ". ", "!", "\n", " word" * 50]
MARKUP = ["<p>", "</p>", "<br />", '<a href="x. Y">', "</a>", "&nbsp;", "&#33;", r"\n"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(strategies.lists(strategies.sampled_from(WORDS + MARKUP), max_size=30))
def test_the_tokeniser_gets_every_letter_and_digit_outside_markup_and_no_other(pieces):
    def letters(strings):
        return [character for character in "".join(strings) if character.isalnum()]

    pieces = [*pieces, " end"]
    assert letters(read("".join(pieces))) == letters(x for x in pieces if x not in MARKUP)


@settings(derandomize=True, deadline=None)
@given(
    strategies.lists(
        strategies.sampled_from(
            ["Great film.", "Bad plot!", "why?", "I loved it.", "not for me.", "10 stars.", "So"]
        )
    ).map(" ".join)
)
def test_the_versions_agree_on_plain_text(text):
    assert read(text, 1) == read(text, 2)


def test_version_1_gives_the_answers_that_it_was_released_with():
    generator = random.Random(0)
    texts = ["".join(generator.choices(AWKWARD, k=30)) for _ in range(1000)]
    spans = [sentences.sentence_spans(normalise(text), 1) for text in texts]
    assert hashlib.sha256(repr(spans).encode()).hexdigest()[:16] == "b22712698f8bfc77"


MARKS = "\u0301\u0316\u0323\u0344\u034f\u0f73\u0f71\u093e\u0bbe\u0bc6"


@settings(derandomize=True, deadline=None)
@given(strategies.sampled_from("aệ한"), strategies.text(MARKS, min_size=31, max_size=80))
def test_many_marks_still_give_nfc(letter, marks):
    assert normalise(letter + marks) == unicodedata.normalize("NFC", letter + marks)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\u0344\u0316"])
def test_many_marks_reach_unicodedata_in_order_because_its_sort_is_quadratic(marks, monkeypatch):
    normalize, out_of_order = unicodedata.normalize, []

    def counting(form, text):
        classes = [unicodedata.combining(x) for each in text for x in normalize("NFD", each)]
        out_of_order.append(sum(a > b > 0 for a, b in itertools.pairwise(classes)))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", counting)
    normalise("a" + marks * 500)
    assert max(out_of_order) == 0


def test_words_keep_their_marks_and_lose_their_punctuation():
    assert split_words("Café's GOOD!\u200b 好看 अच्छा") == (
        ["café", "'", "s", "good", "!", "好", "看", "अच्छा"]
    )


@pytest.mark.parametrize("start", ["", "  ", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\u2028"])
def test_outer_space_and_line_ends_move_no_cut(start, end):
    text = start + end.join(["1. Good food", "2. Bad service, and", "slow", "", "too"])
    pieces = [piece.strip("\ufeff").split() for piece in split(text)]
    assert list(map(" ".join, pieces)) == ["1. Good food", "2. Bad service, and slow", "too"]
