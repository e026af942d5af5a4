import pytest

from lengthxfer.text.profile import Profile


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["The food was cold and the staff rude.", "Loved it", "A naïve but sweet film"], True),
        (["Das Essen war kalt und was in der Suppe war, will ich nicht wissen."], False),
        (["La comida estaba fria y el servicio fue muy lento."], False),
        (["Het eten is koud of de bediening is traag, het was niet goed voor ons."], False),
        (["This is the best of the lot."] * 4 + ["정말 재미있다"], False),
        (["这部电影很好看"], False),
        (["BANK RAISES PRIME RATE", "OIL PRICES FALL SHARPLY", "TRADE TALKS RESUME"], True),
        (["Great read", "Five Stars", "Loved it", "Meh"], True),
        (["This is the best of the lot."] * 19 + ["정말 재미있다"], True),
        (["This is the best of the lot."] * 4 + ["Le service était très lent."], False),
        (["muy bueno", "muy malo"], False),
        (["123", "!!!"], False),
    ],
)
def test_only_clear_english_counts_as_english(texts, is_english):
    assert Profile.of(texts).is_english == is_english


def test_markup_adds_no_sentences():
    assert Profile.of(["<p>Good.</p><br /><p>Bad.</p>", "Fine."]).sentences == 1.5
