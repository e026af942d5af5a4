import numpy as np
from hypothesis import given, strategies

from lengthxfer.batching.packing import packed_batches


@given(strategies.lists(strategies.integers(2, 300), max_size=60), strategies.booleans())
def test_every_text_lies_whole_in_one_row(lengths, shares_rows):
    texts, found = [np.full(length, index) for index, length in enumerate(lengths)], []
    for batch in packed_batches(lengths, 512, 300, shares_rows):
        rows = batch.sequences(texts)
        assert rows.ids.size <= 512
        for row, ids, segments in zip(batch.rows, rows.ids, rows.segment_ids, strict=True):
            assert shares_rows or len(row) <= 1
            for number, index in enumerate(row, start=1):
                np.testing.assert_array_equal(ids[segments == number], texts[index])
            found += row
    assert sorted(found) == list(range(len(lengths)))


def test_sentences_need_few_shapes_and_little_padding():
    lengths = np.random.default_rng(0).integers(4, 90, 2000).tolist()
    batches = list(packed_batches(lengths, 512, 512, shares_rows=True))
    assert len({(len(batch.rows), batch.width) for batch in batches}) == 2
    assert sum(len(batch.rows) * batch.width for batch in batches) < 1.04 * sum(lengths)
