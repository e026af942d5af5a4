import gzip

import jax
import numpy as np
import pytest

from lengthxfer.data import books
from lengthxfer.data.masking import MaskedPairs
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.errors import UserError
from lengthxfer.text.subwords import (
    SpecialTokens,
    cached_wordpiece,
    special_tokens,
    token_ids,
    train_wordpiece,
)

BOOK = """The Project Gutenberg EBook of A
{start} PROJECT GUTENBERG EBOOK A ***

Produced by some
volunteers

Call me
Ishmael.

End of the Project Gutenberg EBook of A
*** END OF THIS PROJECT GUTENBERG EBOOK A ***
The licence.
"""


@pytest.mark.parametrize("start", ["*** START OF THIS", "***START OF THE"])
def test_books_are_downloaded_and_stripped(server, monkeypatch, tmp_path, start):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(books, "MIRROR", server.url)
    monkeypatch.setattr(books, "BOOK_IDS", (1, 2))
    for number in "12":
        (server.folder / number).mkdir()
        text = BOOK.format(start=start).replace("Ishmael", number).replace("\n", "\r\n")
        (server.folder / number / f"pg{number}.txt").write_bytes(text.encode("utf-8-sig"))
    corpus = books.Corpus("books")
    assert list(corpus.passages("train")) == ["Call me 1."]
    assert list(corpus.passages("held_out")) == ["Call me 2."]


def test_the_real_books_lose_their_boilerplate(real_data):
    corpus = books.Corpus("books")
    text = " ".join([*corpus.passages("train"), *corpus.passages("held_out")])
    assert 5_900_000 < text.count(" ") < 6_100_000  # 6.18 million with it.
    assert not any(words in text for words in ("Gutenberg-tm", "START OF TH", "Release Date"))


def test_a_users_folder_is_a_corpus(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.txt").write_text("한글 one\r\n", "utf-16")
    with pytest.raises(UserError, match="two or more"):
        books.Corpus(str(tmp_path))
    (tmp_path / "b.md").write_text("two")
    (tmp_path / "sub/c.txt.gz").write_bytes(gzip.compress(b"three"))
    (tmp_path / ".hidden.txt").write_bytes(b"\xff")
    assert list(books.Corpus(str(tmp_path)).passages("train")) == ["한글 one", "three"]
    (tmp_path / "d.txt").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(99))
    with pytest.raises(UserError, match=r"d\.txt is not text"):
        books.Corpus(str(tmp_path)).prepare()


def test_wordpiece_keeps_hangul_whole_and_special_tokens_out_of_texts():
    tokenizer = train_wordpiece(["좋다 [ sep ] Good."] * 3, 60)
    special, (ids,) = special_tokens(tokenizer), token_ids(tokenizer, ["좋다 [SEP] GOOD"])
    assert list(map(tokenizer.id_to_token, ids)) == ["좋다", "[", "sep", "]", "good"]
    assert (special.cls, special.sep, special.mask, special.ordinary.min()) == (2, 3, 4, 5)


def test_a_vocabulary_is_trained_once_for_the_same_texts():
    first = cached_wordpiece(["abc abd"], 20, key="same").get_vocab()
    assert cached_wordpiece([], 20, key="same").get_vocab() == first
    assert cached_wordpiece(["xyz"], 20, key="other").get_vocab() != first


@pytest.fixture
def pairs(tmp_path):
    """Over a stream that counts upwards from 10, in which every tenth token is a stop."""
    np.arange(10, 4110, dtype="<i4").tofile(tmp_path / "tokens")
    special = SpecialTokens(2, 3, 4, stops=np.arange(19, 4110, 10), ordinary=np.arange(10, 4110))
    return MaskedPairs(TokenStream(tmp_path / "tokens", 4100), special, length=44, seed=0)


def test_rows_are_pairs_cut_at_sentences_and_masked_as_berts_are(pairs):
    batch = jax.tree.map(lambda array: array[0], pairs.batch(0, 400, 1, range(1)))
    inputs, rows, targets = batch.inputs, np.arange(400)[:, None], batch.labels["tokens"]
    shown, original = inputs.ids[rows, inputs.predict_at], inputs.ids.copy()
    original[rows, inputs.predict_at] = targets
    assert targets.shape == (400, 6)
    assert targets.min() >= 10
    assert np.mean(shown == 4) == pytest.approx(0.8, abs=0.03)
    assert np.mean(shown == targets) == pytest.approx(0.1, abs=0.03)
    assert batch.labels["is_random"].mean() == pytest.approx(0.5, abs=0.08)
    follows = []
    for ids, types in zip(original, inputs.type_ids, strict=True):
        cut = types.argmax()
        assert (ids[0], ids[cut - 1], ids[-1]) == (2, 3, 3)
        assert (ids[cut - 2] % 10, ids[cut] % 10) == (9, 0)
        follows.append((ids[cut] - ids[cut - 2]) % 4100 == 1)
    assert np.mean(follows != batch.labels["is_random"]) > 0.99


def test_each_pass_has_fresh_masks_and_a_step_always_the_same(pairs):
    first, second, again = (pairs.batch(s, pairs.rows_per_pass, 1, range(1)) for s in (0, 1, 0))
    masks = [set(map(tuple, batch.inputs.predict_at[0])) for batch in (first, second)]
    assert not masks[0] & masks[1]
    jax.tree.map(np.testing.assert_array_equal, first, again)


def test_a_host_reads_only_its_share(pairs, monkeypatch):
    whole, reads, read = pairs.batch(3, 5, 4, range(4)), [], TokenStream.read
    monkeypatch.setattr(TokenStream, "read", lambda *args: reads.append(args) or read(*args))
    for own in range(2), range(2, 4), range(3, 4):
        reads.clear()
        share = pairs.batch(3, 5, 4, own)
        jax.tree.map(lambda a, b, own=own: np.testing.assert_array_equal(a, b[own]), share, whole)
        rows = sum(count == 41 for _, _, count in reads)
        assert rows == max(1, np.sum(share.inputs.positions >= 0))
