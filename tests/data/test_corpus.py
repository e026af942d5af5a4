import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest
import tensorflow_datasets as tfds

from lengthxfer.data import corpus
from lengthxfer.data.corpus import Corpus
from lengthxfer.errors import UserError
from lengthxfer.text.subwords import special_tokens, token_ids
from lengthxfer.text.wordpiece import cached_wordpiece, train_wordpiece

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
    monkeypatch.setattr(corpus, "MIRROR", server.url)
    monkeypatch.setattr(corpus, "BOOK_IDS", (1, 2))
    for number in "12":
        (server.folder / number).mkdir()
        text = BOOK.format(start=start).replace("Ishmael", number).replace("\n", "\r\n")
        (server.folder / number / f"pg{number}.txt").write_bytes(text.encode("utf-8-sig"))
    found = Corpus("books")
    assert list(found.passages("train")) == ["Call me 1."]
    assert list(found.passages("held_out")) == ["Call me 2."]


def test_the_real_books_lose_their_boilerplate(real_data):
    found = Corpus("books")
    text = " ".join([*found.passages("train"), *found.passages("held_out")])
    assert 5_900_000 < text.count(" ") < 6_100_000  # 6.18 million with it.
    assert not any(words in text for words in ("Gutenberg-tm", "START OF TH", "Release Date"))


def test_a_users_folder_is_a_corpus(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.txt").write_text("한글 one\r\n", "utf-16")
    with pytest.raises(UserError, match="two or more"):
        Corpus(str(tmp_path))
    (tmp_path / "b.md").write_text("two")
    (tmp_path / "sub/c.txt.gz").write_bytes(gzip.compress(b"three"))
    (tmp_path / ".hidden.txt").write_bytes(b"\xff")
    assert list(Corpus(str(tmp_path)).passages("train")) == ["한글 one", "three"]
    (tmp_path / "d.txt").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(99))
    with pytest.raises(UserError, match=r"d\.txt is not text"):
        list(Corpus(str(tmp_path)).passages("train"))


def test_wordpiece_keeps_hangul_whole_and_special_tokens_out_of_texts():
    tokenizer = train_wordpiece(["좋다 [ sep ] Good."] * 3, 60)
    special, (ids,) = special_tokens(tokenizer), token_ids(tokenizer, ["좋다 [SEP] GOOD"])
    assert list(map(tokenizer.id_to_token, ids)) == ["좋다", "[", "sep", "]", "good"]
    assert (special.cls, special.sep, special.mask, special.ordinary.min()) == (2, 3, 4, 5)


def test_a_vocabulary_is_trained_once_for_the_same_texts():
    first = cached_wordpiece(["abc abd"], 20, key="same").get_vocab()
    assert cached_wordpiece([], 20, key="same").get_vocab() == first
    assert cached_wordpiece(["xyz"], 20, key="other").get_vocab() != first


TEXTS = [f"This is text number {index}." for index in range(25)]


def write_records(path, texts, column="text"):
    rows = [{"id": index, column: text} for index, text in enumerate(texts)]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)


def splits(*arguments):
    found = Corpus(*arguments)
    return [list(found.passages(split)) for split in corpus.SPLITS]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_one_file_holds_out_every_tenth_of_its_first_records(name, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_HELD_OUT_AMONG", 20)
    training, held_out = splits(write_records(tmp_path / name, TEXTS))
    assert held_out == [TEXTS[1], TEXTS[11]]
    assert training == [text for text in TEXTS if text not in held_out]


def test_a_folder_is_read_as_records_unless_it_has_text_files(tmp_path, caplog):
    write_records(tmp_path / "a.jsonl", TEXTS[:1])
    with pytest.raises(UserError, match="no held_out text; every tenth record"):
        splits(str(tmp_path))
    write_records(tmp_path / "b.parquet", TEXTS[1:3])
    for name in "README.md", "LICENSE.txt":
        (tmp_path / name).write_text(name)
    assert splits(str(tmp_path)) == [[TEXTS[0], TEXTS[2]], [TEXTS[1]]]
    for name in "c.txt", "d.txt":
        (tmp_path / name).write_text(name)
    assert splits(str(tmp_path)) == [["LICENSE.txt", "c.txt", "d.txt"], ["README.md"]]
    assert "README.md counts as text of the corpus" in caplog.text


def test_the_text_column_is_asked_for_and_keys_the_cache(tmp_path):
    rows = [{"en": f"one two three {i}", "fr": f"un deux trois {i}"} for i in range(2)]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(UserError, match="pass --text-column"):
        splits(str(path))
    assert splits(str(path), "--text-column fr") == [["un deux trois 0"], ["un deux trois 1"]]
    assert Corpus(str(path), "--text-column fr").key != Corpus(str(path), "--text-column en").key


def test_the_vocabularys_sample_is_bounded_and_spans_the_corpus(tmp_path, monkeypatch):
    found = Corpus(write_records(tmp_path / "a.jsonl", TEXTS))
    training = list(found.passages("train"))
    assert list(found.sample()) == training
    monkeypatch.setattr(corpus, "_SAMPLE_CHARACTERS", 200)
    assert list(found.sample()) == training[::4]


class ToyCorpus(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.2.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"body": tfds.features.Text()})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return enumerate({"body": text} for text in TEXTS)


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_a_prepared_tfds_set_is_a_corpus(file_format, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match="no prepared data set 'toy_corpus'"):
        Corpus("tfds:toy_corpus")
    ToyCorpus(data_dir=tmp_path, file_format=file_format).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    with pytest.raises(UserError, match="--text-column and one of its own: 'body'"):
        Corpus("tfds:toy_corpus")
    training, held_out = splits("tfds:toy_corpus", "--text-column body")
    assert (sorted(training + held_out), len(held_out)) == (sorted(TEXTS), 3)

    (shard,) = tmp_path.rglob("*-train.*")
    shard.write_bytes(shard.read_bytes()[:99])
    with pytest.raises(UserError, match="damaged"):
        splits("tfds:toy_corpus:1.2.0", "--text-column body")
    info = shard.with_name("dataset_info.json")
    info.write_text(info.read_text().replace(f'"{file_format}"', '"tfrecord"'))
    with pytest.raises(UserError, match="needs TensorFlow"):
        Corpus("tfds:toy_corpus", "--text-column body")
