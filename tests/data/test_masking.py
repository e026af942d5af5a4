import jax
import numpy as np
import pytest

from lengthxfer.data import token_stream
from lengthxfer.data.masking import MaskedPairs, shuffled
from lengthxfer.data.token_stream import TokenStream
from lengthxfer.text.subwords import SpecialTokens


@pytest.fixture
def pairs(tmp_path):
    """Over a stream that counts upwards from 10, in which every tenth token is a stop."""
    np.arange(10, 4110, dtype="<i4").tofile(tmp_path / "tokens")
    special = SpecialTokens(2, 3, 4, stops=np.arange(19, 4110, 10), ordinary=np.arange(10, 4110))
    return MaskedPairs(TokenStream(tmp_path / "tokens"), special, length=44, seed=0)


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


def unmasked(batch):
    ids = batch.inputs.ids[0].copy()
    np.put_along_axis(ids, batch.inputs.predict_at[0], batch.labels["tokens"][0], axis=1)
    return ids


def test_a_pass_starts_a_row_in_every_window(pairs):
    for step in range(2):
        starts = unmasked(pairs.batch(step, 100, 1, range(1)))[:, 1] - 10
        assert sorted(starts // 41) == list(range(100))
        assert len(set(starts % 41)) > 30


def test_text_without_stops_is_cut_anywhere(tmp_path):
    np.arange(10, 15, dtype="<i4").tofile(tmp_path / "tokens")  # Shorter than a row.
    special = SpecialTokens(2, 3, 4, stops=np.array([], int), ordinary=np.arange(10, 15))
    batch = MaskedPairs(TokenStream(tmp_path / "tokens"), special, 16, 0).batch(0, 200, 1, range(1))
    assert set(batch.inputs.type_ids[0].argmax(axis=1)) == set(range(3, 15))
    assert ((unmasked(batch) >= 10).sum(axis=1) == 13).all()


@pytest.mark.parametrize("count", [1, 2, 7, 100, 1001])
def test_each_pass_is_a_permutation(count):
    passes = shuffled(np.arange(3 * count), count, seed=0).reshape(3, count)
    assert (np.sort(passes) == np.arange(count)).all()


def test_the_order_is_random_by_pass_and_seed_at_any_size():
    count, first = 10**12, np.arange(2000)
    orders = [shuffled(x, count, s) for x, s in [(first, 0), (first + count, 0), (first, 1)]]
    correlations = np.corrcoef([first, np.roll(orders[0], 1), *orders]) - np.eye(5)
    assert np.abs(correlations).max() < 0.1
    assert np.mean(orders) / count == pytest.approx(0.5, abs=0.02)


def test_a_row_depends_on_its_index_alone(pairs):
    whole = unmasked(pairs.batch(1, 12, 1, range(1)))
    np.testing.assert_array_equal(unmasked(pairs.batch(5, 4, 1, range(1))), whole[8:])
    in_shards = pairs.batch(1, 12, 3, range(3)).inputs.ids.reshape(12, -1)
    np.testing.assert_array_equal(in_shards, pairs.batch(1, 12, 1, range(1)).inputs.ids[0])


def test_a_host_builds_only_its_share(pairs, monkeypatch):
    whole, rows, take = pairs.batch(3, 5, 4, range(4)), [], TokenStream.take
    monkeypatch.setattr(TokenStream, "take", lambda s, at: rows.append(len(at)) or take(s, at))
    for own in range(2), range(2, 4), range(3, 4):  # The last has nothing but padding.
        rows.clear()
        share = pairs.batch(3, 5, 4, own)
        jax.tree.map(lambda a, b, own=own: np.testing.assert_array_equal(a, b[own]), share, whole)
        assert set(rows) == {np.sum(share.inputs.positions >= 0)}


def test_a_long_streams_unigram_model_counts_evenly_spaced_blocks(tmp_path, monkeypatch):
    np.repeat(np.arange(4, dtype="<i4"), 3).tofile(tmp_path / "tokens")
    stream = TokenStream(tmp_path / "tokens")
    monkeypatch.setattr(token_stream, "_BLOCK", 3)
    assert np.exp(stream.log_frequencies(5)) == pytest.approx(np.array([4, 4, 4, 4, 1]) / 17)
    monkeypatch.setattr(token_stream, "_MAX_BLOCKS_COUNTED", 2)
    assert np.exp(stream.log_frequencies(4)) == pytest.approx([0.4, 0.1, 0.4, 0.1])


def test_without_pairs_a_row_is_running_text_with_the_share_of_masks_asked_for(pairs):
    rows = MaskedPairs(pairs._stream, pairs._special, length=42, seed=0, pairs=False, share=0.25)
    batch = rows.batch(0, 50, 1, range(1))
    ids = unmasked(batch)
    assert ids[:, [0, -1]].tolist() == [[2, 3]] * 50
    assert (np.diff(ids[:, 1:-1]) % 4100 == 1).all()
    assert not batch.inputs.type_ids.any()
    assert batch.inputs.predict_at.shape == (1, 50, 10)
    assert set(batch.inputs.predict_at.ravel()) == set(range(1, 41))
