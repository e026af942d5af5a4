import gzip
import json

import numpy as np
import pytest
from hypothesis import given, strategies

from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.data.named_sets import TEXT_SETS
from lengthxfer.errors import UserError
from lengthxfer.tasks import classify
from lengthxfer.text.cleaning import clean, frequent_words
from lengthxfer.text.tokens import SequenceTokens
from tests import toys


def load(name, **changes):
    overrides = {f"data.{key}": value for key, value in ({"name": name} | changes).items()}
    return classify.load_data(toys.task_config("classify", overrides))


def read(name, variant, path, split="train"):
    return list(TEXT_SETS[name].variants[variant].read(path, split))


def test_upstream_imdb_is_read_without_its_extra_files(tmp_path):
    names = ["train/pos/1_9.txt", "train/unsup/2_0.txt", "train/urls_pos.txt", "test/neg/3_1.txt"]
    toys.write_archive(tmp_path / "a", {f"aclImdb/{name}": b"so<br />good" for name in names})
    assert read("imdb", "full", tmp_path / "a") == [("so\ngood", "pos")]
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:60])
    with pytest.raises(UserError, match="damaged or incomplete"):
        read("imdb", "full", tmp_path / "a")


def test_a_post_keeps_only_its_subject_and_body(tmp_path):
    post = b"From: a@b\nSubject: Caf\xe9\n  prices\nOrganization: X\n\nToo high.\n\nSubject: no"
    toys.write_archive(tmp_path / "a", {"20news-bydate-test/rec.food/17": post})
    wanted = "Café\n  prices\n\nToo high.\n\nSubject: no"
    assert read("newsgroups", "bydate", tmp_path / "a", "test") == [(wanted, "rec.food")]


def test_the_full_upstream_formats_are_read_and_named(toy_data):
    (toy_data / "kindle").mkdir()
    reviews = [{"overall": 1.0 + i % 2, "reviewText": f"book {i}"} for i in range(50)]
    lines = "\n".join(
        map(json.dumps, [*reviews, {"overall": 5.0}, {"overall": 5, "reviewText": None}])
    ).encode()
    (toy_data / "kindle/reviews_Kindle_Store_5.json.gz").write_bytes(gzip.compress(lines))
    kindle = load("kindle", variant="2014_full")
    assert (kindle.variant, kindle.splits.classes) == ("2014_full", list("12345"))
    assert [
        len(x.texts) for x in (kindle.splits.training(), kindle.splits.validation(), kindle.scored)
    ] == [
        36,
        4,
        10,
    ]
    assert np.bincount(kindle.scored.labels).tolist() == [5, 5]

    (toy_data / "stackoverflow").mkdir()
    rows = [f'"{i},\n{"word " * (126 + i % 2)}",{["c#", ".net"][i % 4 // 2]}\n' for i in range(100)]
    (toy_data / "stackoverflow/stack-overflow-data.csv").write_text("post,tags\n" + "".join(rows))
    posts = load("stackoverflow", variant="20_tags")
    assert (posts.variant, posts.splits.classes) == ("20_tags", [".net", "c#"])
    texts = posts.splits.training().texts + posts.splits.validation().texts + posts.scored.texts
    assert [len(text.split()) for text in texts] == [128] * 50


@pytest.mark.parametrize(
    ("name", "published", "other"),
    [("kindle", "2014_sample", "2014_full"), ("stackoverflow", "4_tags", "20_tags")],
)
def test_the_default_is_the_published_variant_whatever_is_at_hand(toy_data, name, published, other):
    text_set = TEXT_SETS[name]
    assert text_set.choose("") == published
    path = toy_data / text_set.variants[other].file.path
    path.parent.mkdir()
    path.touch()
    assert (text_set.choose(""), text_set.choose(other)) == (published, other)


@pytest.mark.parametrize(("name", "variant"), [("kindle", ""), ("stackoverflow", "20_tags")])
def test_a_set_without_a_trusted_address_is_asked_for(name, variant):
    with pytest.raises(UserError, match=r"has no download.*docs/data.md.*data.variant"):
        load(name, variant=variant)


def test_a_table_without_the_sets_columns_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,tags\na,b\n")
    with pytest.raises(UserError, match="no column is named 'post'"):
        read("stackoverflow", "20_tags", tmp_path / "a.csv")


def test_samples_are_stratified_and_dev_never_scores_test(toy_data):
    toys.write_imdb(toy_data)
    data = load("imdb", train_texts=40, test_texts=6)
    assert np.bincount(data.splits.training().labels).tolist() == [18, 18]
    assert np.bincount(data.scored.labels).tolist() == [3, 3]
    assert (
        load("imdb", train_texts=40, score_on="dev").scored.texts == data.splits.validation().texts
    )
    with pytest.raises(UserError, match="too few texts"):
        load("imdb", min_words=99)


@pytest.mark.parametrize("score_on", ["test", "dev"])
def test_no_copy_of_a_scored_text_is_trained_on(tmp_path, score_on):
    texts, labels = toys.raw_reviews(150)
    file = toys.write_table(tmp_path / "a.csv", text=texts * 2, label=labels * 2)
    data = load(file, score_on=score_on)
    assert not set(data.splits.training().texts) & set(data.scored.texts)


@pytest.mark.parametrize(
    ("name", "variant", "count"),
    [("kindle", "2014_sample", 4904), ("stackoverflow", "4_tags", 5854)],
)
def test_real_sets_have_the_known_sizes(real_data, name, variant, count):
    data = load(name)
    assert data.variant == variant
    assert (
        sum(len(x.texts) for x in (data.splits.training(), data.splits.validation(), data.scored))
        == count
    )


def test_cleaning_keeps_negations_and_words_seen_twice():
    assert clean("It DIDN'T cost $20, no: the TV-plot's never_good!") == [
        *("not", "cost", "no", "plot", "never", "good")
    ]
    vocabulary = SequenceTokens(frequent_words(["plot twist", "plot"]), max_length=8)
    assert vocabulary.encode(["twist plot unseen unseen"])[0].tolist() == [1]
    texts = ["so very dull", "so very, very dull"]
    assert frequent_words(texts) == ["dull"]
    assert frequent_words(texts, keep_stop_words=True) == ["so", "very", "dull"]


@given(strategies.integers(1, 70), strategies.integers(1, 9), strategies.integers(1, 4))
def test_batches_hold_each_text_once_beside_its_label(count, batch_size, shards):
    texts = [np.full(1 + i * 7 % 90, i + 1) for i in range(count)]
    batcher, steps = SequenceBatcher(100, shards), -(-count // batch_size)
    batch_of = batcher.for_training(texts, np.arange(count), batch_size, seed=0)
    batches = [batch_of(steps + step) for step in range(steps)]
    labels = np.concatenate([batch.labels.ravel() for batch in batches])
    first_ids = np.concatenate([batch.inputs.ids[..., 0].ravel() for batch in batches])
    assert sorted(labels[labels >= 0]) == list(range(count))
    np.testing.assert_array_equal(first_ids - 1, labels)
    assert {batch.inputs.ids.shape[-1] for batch in batches} <= {64, 96}

    lengths = {
        part: length
        for batch in batcher.for_prediction([[text] for text in texts]).batches
        for part, length in zip(batch.part_of_row.flat, batch.inputs.mask.sum(-1).flat, strict=True)
    }
    assert [lengths[index] for index in range(count)] == list(map(len, texts))


def test_a_prediction_batch_of_long_texts_has_fewer_rows():
    texts = [[np.ones(length, int)] for length in [9000, *[2000] * 5, *[10] * 40]]
    batches = SequenceBatcher(10_000, shards=1).for_prediction(texts).batches
    shapes = [batch.inputs.ids.shape[1:] for batch in batches]
    assert shapes == [(1, 10_000), *[(4, 2048)] * 2, *[(16, 64)] * 3]
