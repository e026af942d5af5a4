import functools
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from lengthxfer.text import subwords
from lengthxfer.text.segments import Segmenter
from lengthxfer.text.subwords import token_ids
from lengthxfer.text.wordpiece import train_wordpiece

PIECES = ["a", "Ab", "é", "\u0301", "Σ", "좋", "好", " ", "  ", "\n", "\x1c", "\0", ".", "...", "!"]
texts = strategies.lists(strategies.sampled_from([*PIECES, "[SEP]", "b", "7"]), max_size=12).map(
    "".join
)


@functools.cache
def tokenizer():
    return train_wordpiece(["".join(PIECES), " ".join(PIECES), "[sep]"], 60)


@given(strategies.lists(texts, max_size=20))
def test_tokenising_each_word_once_gives_the_tokenisers_ids(some):
    ours = [ids.tolist() for ids in token_ids(tokenizer(), some)]
    assert ours == [tokenizer().encode(text, add_special_tokens=False).ids for text in some]


def test_texts_without_spaces_are_not_all_remembered(monkeypatch):
    monkeypatch.setattr(subwords, "_MAX_KNOWN_CHARACTERS", 1000)
    some, lexicon = ["好" * 50 + str(index) for index in range(3000)], tokenizer()
    tracemalloc.start()
    tokens = sum(map(len, token_ids(lexicon, some)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * tokens  # What lists of them all would take.


def test_a_tokeniser_that_looks_across_spaces_gets_whole_texts():
    across = Tokenizer(models.WordLevel({"a b": 0, "?": 1}, unk_token="?"))
    across.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(",")
    assert next(token_ids(across, ["a b,a"])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("a <s>", ["▁a", "▁<", "s", ">"]),
        ("a</s><unk>", ["▁a", "<", "/", "s", ">", "<", "unk", ">"]),
        ("\N{FULLWIDTH LESS-THAN SIGN}s>", ["▁<", "s", ">"]),
        ("a<b>?added", ["▁a", "<b>", "<unk>", "added"]),
    ],
)
def test_a_unigram_tokenisers_special_tokens_stay_text(text, tokens):
    special = ["<s>", "</s>", "<unk>"]
    pieces = [(piece, -3.0) for piece in ["▁a", "▁<", "<b>", "unk", *"▁</s>"]]
    unigram = Tokenizer(models.Unigram([(name, 0.0) for name in special] + pieces, unk_id=2))
    unigram.normalizer, unigram.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    unigram.add_special_tokens([*special, "<mask>"])
    unigram.add_tokens(["added"])
    saved = unigram.to_str()
    assert list(map(unigram.id_to_token, next(token_ids(unigram, [text])))) == tokens
    assert unigram.to_str() == saved


@settings(max_examples=200)
@given(texts)
@example("a " * 99 + ". " + "a " * 250)
def test_segments_end_after_a_stop_or_a_hundred_words(text):
    expected = [[]]
    for word in text.split():
        expected[-1].append(word)
        expected += [[]] * (word in (".", "...", "!", "?") or len(expected[-1]) == 100)
    segments = [text[start:end] for start, end in Segmenter(pretokenised=True).spans(text)]
    assert [segment.split() for segment in segments] == list(filter(None, expected))
    assert all(segment == segment.strip() for segment in segments)


def test_the_same_texts_always_give_the_same_vocabulary():
    random = np.random.default_rng(0)  # Rare words, so that many merges tie.
    words = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(300)]
    first, *others = (train_wordpiece(iter(words), 200) for _ in range(4))
    assert all(other.to_str() == first.to_str() for other in others)
    assert first.get_vocab_size() == 200
    added = first.get_added_tokens_decoder()
    assert {i: token.content for i, token in added.items()} == dict(
        enumerate(subwords.BERT_SPECIALS)
    )


@pytest.mark.parametrize("frame", [("<s>", "</s>"), ("<bos>", "<eos>"), ("[CLS]", "</s>")])
def test_the_frame_is_the_post_processors_and_other_special_tokens_are_marked(frame):
    names = ["<s>", "<pad>", "</s>", "<mask>", "<bos>", "<eos>", *subwords.BERT_SPECIALS]
    tokenizer = Tokenizer(models.WordPiece({x: i for i, x in enumerate(names)}))
    tokenizer.add_special_tokens([*names[:6], "[UNK]"])
    first, last = ((x, names.index(x)) for x in frame)
    tokenizer.post_processor = processors.BertProcessing(last, first)
    found = subwords.special_spellings(tokenizer)
    assert list(found.values()) == ["<pad>", "[UNK]", *frame, "<mask>"]
