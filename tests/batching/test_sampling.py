import jax
import numpy as np
from hypothesis import given, strategies

from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import token_counts
from lengthxfer.batching.sampling import Sampler
from lengthxfer.text.segments import Segmenter
from tests import toys


def numbered(count):
    """Text i is made of the token i + 1, and has the label i."""
    return [[[i + 1] * (1 + i % 13), [i + 1]] for i in range(count)], np.arange(count)


@given(strategies.integers(1, 90), strategies.integers(1, 40))
def test_an_epoch_sees_each_text_once_in_even_batches(count, batch_size):
    sampler = Sampler(*numbered(count), batch_size, seed=(0,))
    batches = [sampler.examples(step).labels for step in range(sampler.steps_per_epoch)]
    assert sorted(np.concatenate(batches)) == list(range(count))
    sizes = list(map(len, batches))
    assert max(sizes) <= min(batch_size, min(sizes) + 1)


def test_batches_change_with_epoch_and_seed_but_hold_about_as_many_tokens():
    sampler, other = (Sampler(*numbered(320), 32, seed=(seed,)) for seed in (0, 1))
    assert set(sampler.indices(0)) != set(sampler.indices(10)) != set(other.indices(10))
    totals = [token_counts(sampler.examples(step).documents).sum() for step in range(30)]
    assert np.ptp(totals) <= 12


@given(strategies.integers(2, 40), strategies.integers(0, 1000))
def test_pseudo_long_texts_hold_2_to_16_short_ones_with_their_own_labels(batch_size, step):
    sampler = Sampler(*numbered(3 * batch_size), batch_size, (0,), short=True, pseudo_long=True)
    examples = sampler.examples(step)
    assert all(2 <= len(document) <= 16 for document in examples.documents)
    segments = [segment for document in examples.documents for segment in document]
    assert [segment[0] - 1 for segment in segments] == examples.labels.tolist()
    assert [len(segment) for segment in segments] == [2 + i % 13 for i in examples.labels]


def test_shapes_depend_on_the_batch_alone():
    sampler = Sampler(*numbered(320), 32, seed=(0,))
    usual = [sampler.examples(step).documents for step in range(20)]
    batcher = DocumentBatcher(toys.LAYOUTS["packed"], shards=2).sized_for(usual, 16)

    def shapes(documents):
        return tuple(array.shape for array in jax.tree.leaves(batcher.documents(documents)))

    (before,) = set(map(shapes, usual))
    assert shapes([[np.arange(1, 2000)]]) != before
    assert shapes(usual[0]) == before


def test_segments_end_after_stops_and_at_100_words():
    text = "so good ... really ? a 9.5 ! " + "x " * 130
    segments = [text[start:end] for start, end in Segmenter(pretokenised=True).spans(text)]
    assert segments[:3] == ["so good ...", "really ?", "a 9.5 !"]
    assert [len(segment.split()) for segment in segments[3:]] == [100, 30]


@given(strategies.text("a한.!? \n\u200b"))
def test_segments_lose_no_word(text):
    words = [
        word
        for start, end in Segmenter(pretokenised=True).spans(text)
        for word in text[start:end].split()
    ]
    assert words == text.split()
