"""What must and must not move the ensemble's answers, through the estimator."""

import itertools
import string

import numpy as np
import pytest
from hypothesis import given, strategies
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from lengthxfer import LengthTransferClassifier
from lengthxfer.inference import pooling
from tests import toys
from tests.fitting.test_presets import fitted, noisy

THINGS = "kettle", "lamp", "jacket", "chair", "radio", "blanket", "toaster", "mirror"
OPENINGS = [
    f"{words} {thing}" for thing in THINGS for words in ("Here is my", "I got the", "See this")
]
SIGNATURE = "\n\nThank you a1 a2 a3!\nBest a4 a5 regards, a6.\nThe a7 a8 team."


@pytest.fixture(scope="module")
def subwords(tmp_path_factory):
    """A config whose tokeniser drops case, and knows ASCII letters alone, as BERT's English one."""
    folder, letters = tmp_path_factory.mktemp("vectors"), string.ascii_lowercase + string.digits
    toys.write_vectors(folder, OPENINGS)
    tokens = ["[UNK]", *"!.,", *letters, *(f"##{x}" for x in letters)]
    tokenizer = Tokenizer(models.WordPiece({x: index for index, x in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"model.vectors": str(folder)}


@pytest.fixture(scope="module")
def rare():
    """A model of two classes, of which the second is rare."""
    return fitted(*noisy(600, 3, 0.08, 0, telling=1))


def test_without_evidence_the_answer_is_the_prior(rare):
    found = rare.predict_proba(["12345 67890", "asdf qwer zxcv", "😊", ""])[:, 1]
    np.testing.assert_allclose(found, noisy(600, 3, 0.08, 0)[1].mean(), atol=0.02)


def test_probabilities_at_another_length_average_near_the_shares(rare):
    texts, labels = noisy(1000, 1, 0.08, 1, telling=1)
    assert rare.predict_proba(texts)[:, 1].mean() == pytest.approx(labels.mean(), abs=0.03)


def test_more_sentences_that_agree_are_surer_up_to_a_limit():
    model = fitted(*noisy(400, 1, 0.5, 0, telling=1))
    found = model.predict_proba(["W1 w2 b3. " * count for count in (1, 4, 1000, 2000)])[:, 1]
    assert 0.5 < found[0] < found[1] < found[2] == pytest.approx(found[3], abs=1e-3)
    assert found[3] < 0.9999


@given(strategies.sampled_from("!?.,"), strategies.integers(2, 40), strategies.integers(0, 9))
def test_repeated_punctuation_changes_nothing(rare, mark, count, index):
    text = noisy(10, 1, 0.5, 1, telling=1)[0][index].rstrip(".")
    once, often = rare.predict_proba([text + mark, text + mark * count])
    np.testing.assert_allclose(often, once, atol=1e-9)


@pytest.mark.parametrize("first", [0xFF41, 0x1D41A, 0x1D5BA, 0x24D0])
def test_other_forms_of_letters_read_as_plain_ones(rare, first):
    texts = [text.lower() for text in noisy(20, 1, 0.5, 1, telling=1)[0]]
    fancy = {ord(x): first + index for index, x in enumerate(string.ascii_lowercase)}
    found = rare.predict_proba([text.translate(fancy) for text in texts])
    np.testing.assert_allclose(found, rare.predict_proba(texts), atol=1e-9)


@pytest.mark.parametrize("names", [*itertools.permutations(range(3)), ("z", "y", "x")])
def test_the_names_of_topics_change_nothing(names):
    """The first two are alike, so that the three lie near one line."""
    random, labels = np.random.default_rng(0), np.arange(240) % 3
    shared = ["disk", "disk", "goal"]
    texts = [f"{shared[x]}{random.integers(9)} t{x}x{random.integers(40)}" for x in labels]
    named, plain = (fitted(texts, np.array(each)[labels]) for each in (names, list("abc")))
    found = named.predict_proba(texts)[:, np.searchsorted(named.classes_, names)]
    np.testing.assert_allclose(found, plain.predict_proba(texts), atol=0.1)
    assert "expected_rating" not in named.explain(texts[:1])[0]


REFUNDS = [f"{a} my {b} refund back." for a in ("Send", "Pay", "Give") for b in ("full", "whole")]


def with_refunds(count, sentences, seed):
    """Every second text has a request among sentences that say nothing."""
    texts, labels = noisy(count, sentences, 0.5, seed, telling=0)[0], np.arange(count) % 2
    return [f"{x} {REFUNDS[i // 2 % 6] * (i % 2)}" for i, x in enumerate(texts)], labels


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("told_by", ["pool", "key", "target"])
def test_one_decisive_sentence_is_not_drowned(told_by, multi_label):
    short = noisy(200, 1, 0.5, 0, telling=0)[0] + REFUNDS * 10
    as_labels = (lambda x: np.reshape(x, (-1, 1))) if multi_label else np.array
    (long, truth), (texts, labels) = with_refunds(100, 15, 1), with_refunds(60, 25, 2)
    told = {
        "pool": {"unlabeled": long},
        "key": {"config": {"model.decisive_labels": "0" if multi_label else "1"}},
        "target": {"target_labeled": (long, as_labels(truth))},
    }[told_by]
    model = fitted(
        short, as_labels([0] * 200 + [1] * 60), settings={"multi_label": multi_label}, **told
    )
    assert model.score(texts, as_labels(labels)) > 0.95
    (found,) = model.explain(texts[1:2])
    label = model.classes_[-1]
    assert np.argmax([x["evidence"][label] for x in found["sentences"]]) == 25


@pytest.mark.parametrize("seed", range(3))
def test_a_contrary_sentence_in_a_skewed_pool_is_not_decisive(seed):
    random = np.random.default_rng(seed)

    def sentence(label):
        return f"W{random.integers(40)} w{random.integers(40)} {'ab'[label]}{random.integers(4)}."

    def review(label):
        return " ".join([*map(sentence, [label] * 5), sentence(label ^ (random.random() < 0.5))])

    short, long = np.arange(300) % 2, (random.random(400) < 0.9).astype(int)
    model = fitted(list(map(sentence, short)), short, list(map(review, long)))
    assert model.score(list(map(review, long)), long) > 0.97


def test_hints_that_add_up_are_not_taken_for_decisive():
    for share in 0.5, 0.05:
        pool = noisy(400, 12, share, 1)[0]
        assert not fitted(*noisy(600, 1, 0.5, 0, telling=1), pool).about_["decisive_labels"]


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_signature_that_recurs_in_the_pool_counts_for_nothing(share):
    source, (pool, _), (texts, _) = (noisy(300, n, 0.5, n, telling=1) for n in (1, 2, 3))
    signed = [text + SIGNATURE * (index < 300 * share) for index, text in enumerate(pool)]
    model = fitted(*source, signed)
    found = model.predict_proba([text + SIGNATURE for text in texts])
    np.testing.assert_allclose(found, model.predict_proba(texts), atol=1e-5)
    (alone,) = model.explain([SIGNATURE])
    assert sum(each["weight"] for each in alone["sentences"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("{} 👍", "{} 👎"),
        ("{} ดี", "{} แย่"),
        ("{} 好", "{} 坏"),
        ("{} NOW", "{} now"),
        ('{} <a href="https://example.com">here</a>', "{} here"),
        ("<b>{}</b>", "<i>{}</i>"),
    ],
)
def test_what_the_tokeniser_loses_can_be_learnt(subwords, tmp_path, one, other):
    texts = [form.format(opening) for opening in OPENINGS for form in (one, other)]
    model = LengthTransferClassifier(config=subwords).fit(texts, [0, 1] * len(OPENINGS))
    probes = [form.format("Look at the table") for form in (one, other)]
    assert model.predict(probes).tolist() == [0, 1]


def test_an_unknown_emoji_changes_nothing(subwords):
    model = LengthTransferClassifier(config=subwords).fit(*noisy(100, 1, 0.5, 0, telling=1))
    np.testing.assert_allclose(*model.predict_proba(["b1", "b1 😊"]))


@pytest.mark.parametrize(
    "private",
    [
        [f"{opening} for maria lopez account 4471." for opening in OPENINGS[:4]],
        [f"{opening}. Signed maria lopez account 4471." for opening in OPENINGS],
    ],
)
def test_a_phrase_of_a_few_texts_or_of_one_sentence_is_not_stored(private):
    texts, labels = noisy(200, 1, 0.5, 0)
    scorer = fitted([*texts, *private], [*labels, *[0] * len(private)])._model.scorer
    index = scorer.params["index"]
    stored = np.divmod(index["pairs"], len(index["idf"]) - len(index["pairs"]) - 1)
    words = set(map(scorer.tokens.spelling, np.concatenate(stored)))
    assert "." in words
    assert scorer.tokens.lexicon == sorted(scorer.tokens.lexicon)
    assert not words & {"maria", "lopez", "account", "4471"}


@pytest.mark.parametrize("multi_label", [False, True])
def test_scoring_a_few_sentences_at_a_time_changes_nothing(monkeypatch, multi_label):
    texts, sets = toys.tagged(90, sentences=5)
    labels = sets if multi_label else list(map(len, sets))
    model = fitted(texts, labels, settings={"multi_label": multi_label})
    whole = model.predict_proba(texts)
    monkeypatch.setattr(pooling, "_SCORES_AT_ONCE", 3 * 7)
    np.testing.assert_allclose(model.predict_proba(texts), whole, atol=1e-6)
