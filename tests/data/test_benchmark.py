import os
import re
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

from lengthxfer.data import named_sets
from lengthxfer.data.builder import CrossLengthReviews
from lengthxfer.data.named_sets import UNLABELLED, Review, read_reviews
from lengthxfer.data.task_splits import stratified_folds
from lengthxfer.errors import UserError
from lengthxfer.storage import file_sha256
from tests import toys

CLEAN = "좋다 .\t\t5\t\t1\nbad\u2028one\t\t2\t\t0\n"


def read(tmp_path, content):
    (tmp_path / "x.dat").write_bytes(content)
    return list(read_reviews(tmp_path / "x.dat", labelled=True, has_ratings=True))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        unicodedata.normalize("NFD", CLEAN).rstrip().encode(),
    ],
)
def test_files_read_alike_however_they_were_saved(tmp_path, content):
    assert read(tmp_path, content) == [Review("좋다 .", 1, 4), Review("bad\u2028one", 0, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\t\t1\t\t0\nb\t1\t0\n", "line 2: expected a text"),
        (b"a\t\t6\t\t1\n", "line 1: the rating"),
        (b"a\t\t1\t\tno\n", "line 1: the polarity"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "is not text"),
        (b"\n", "no reviews"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_the_builder_keeps_order_and_drops_the_labels_of_the_pool(toy_data):
    builder = CrossLengthReviews("mov_ko")
    path = toy_data / "clt/naver/long_train.dat"
    assert builder.reviews("long_train") == read(toy_data, path.read_bytes())
    assert {review[1:] for review in builder.reviews("short_unlabeled")} == {(UNLABELLED,) * 2}


def test_preparing_and_reading_never_import_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os\nos._exit(7)\n")  # No `except` hides it.
    path = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "LENGTHXFER_CACHE": str(tmp_path / "cache")}
    script = (
        "from lengthxfer.data.builder import CrossLengthReviews\n"
        "print(len(CrossLengthReviews('demo').reviews('long_test')), flush=True)\n"
        "import tensorflow"
    )
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.stdout, done.returncode) == (b"80\n", 7)


@pytest.mark.parametrize("name", ["*long_test.array_record*", "dataset_info.json"])
@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: bytes(len(x))])
def test_damaged_prepared_data_names_its_folder(toy_data, monkeypatch, tmp_path, name, damage):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    reviews = CrossLengthReviews("mov_ko").reviews("long_test")
    (path,) = (tmp_path / "cache").rglob(name)
    path.write_bytes(damage(path.read_bytes()))
    (folder,) = (tmp_path / "cache/datasets").iterdir()
    with pytest.raises(UserError, match=f"delete {re.escape(str(folder))} "):
        CrossLengthReviews("mov_ko").reviews("long_test")
    shutil.rmtree(folder)
    assert CrossLengthReviews("mov_ko").reviews("long_test") == reviews


def test_builders_made_on_a_cold_cache_can_all_read(toy_data, monkeypatch, tmp_path):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    first, second = CrossLengthReviews("mov_ko"), CrossLengthReviews("mov_ko")
    assert first.reviews("long_test") == second.reviews("long_test")


def test_an_edited_file_is_prepared_again(toy_data):
    before = CrossLengthReviews("mov_ko")
    assert len(before.reviews("long_test")) == 30
    (toy_data / "clt/naver/long_test.dat").write_text("new\t\t1\t\t0\n")
    after = CrossLengthReviews("mov_ko")
    assert after.reviews("long_test") == [Review("new", 0, 0)]
    assert after.checksums != before.checksums


def test_only_what_the_data_folder_lacks_is_downloaded_and_only_once(
    toy_data, server, monkeypatch, tmp_path
):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "cache"))
    (server.folder / "naver").mkdir()
    served = (toy_data / "clt/naver/long_test.dat").rename(server.folder / "naver/long_test.dat")
    monkeypatch.setattr(named_sets, "UPSTREAM", server.url)
    monkeypatch.setitem(named_sets._CHECKSUMS["naver"], "long_test", file_sha256(served))
    for _ in range(2):
        assert len(CrossLengthReviews("mov_ko").reviews("long_test")) == 30
    assert server.requests == ["/naver/long_test.dat"]


def test_dev_is_half_of_target_train_and_never_trained_on(toy_data):
    across = toys.transfer_data("mov_ko", "short_to_long", "fine", "dev")
    within = toys.transfer_data("mov_ko", "long_to_long", "fine", "dev")
    long_train = [review.text for review in CrossLengthReviews("mov_ko").reviews("long_train")]
    assert across.scored.texts == within.scored.texts
    assert len(within.scored.texts) == len(within.splits.labelled.texts) == 40
    assert sorted(within.scored.texts + within.splits.labelled.texts) == sorted(long_train)


def test_folds_partition_each_class_evenly():
    labels = np.repeat([0, 1], [30, 20])
    folds = stratified_folds(labels, seed=0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(50))
    for training, held_out in folds:
        assert np.bincount(labels[held_out]).tolist() == [6, 4]
        assert not set(training) & set(held_out)
    with pytest.raises(UserError, match="two or more classes"):
        stratified_folds(np.zeros(50, int), seed=0)


@pytest.mark.parametrize(
    ("name", "direction", "source_texts"),
    [
        ("mov_en", "long_to_long", 1598),
        ("mov_ko", "short_to_short", 1599),
        ("res_en", "short_to_long", 1600),
    ],
)
def test_real_sets_match_their_checksums_and_lose_texts_that_recur(
    real_data, name, direction, source_texts
):
    data = toys.transfer_data(name, direction, "polarity", "test")
    assert (len(data.splits.labelled.texts), len(data.scored.texts)) == (source_texts, 400)
    pinned = named_sets._CHECKSUMS[named_sets.REVIEW_SETS[name].folder]
    assert data.checksums == {f"{name}/{split}.dat": sha for split, sha in pinned.items()}
