import gzip
import io
import os
import subprocess
import sys
import unicodedata
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from lengthxfer.errors import UserError
from lengthxfer.methods.vocabulary import encode_texts
from lengthxfer.pretrained.subword_vectors import reduce_table
from lengthxfer.pretrained.vectors import open_vectors
from tests import toys

GLOVE = (
    "the 1 2 3\n.\xa0.\xa0. 4 5 6\n\x85 7 8 9\nat x@y.z 0 0 0\nat -1 2e-1 3\n좋다 4 4 4\n2 5 5 5\n"
)
WANTED = {"the": [1, 2, 3], "at": [-1, 0.2, 3], "좋다": [4, 4, 4], "2": [5, 5, 5], "The": [1, 2, 3]}


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.txt", content)
    return buffer.getvalue()


def lookup(tmp_path, content, words=(*WANTED, "absent"), size=3):
    (tmp_path / "vectors").write_bytes(content)
    return open_vectors(str(tmp_path / "vectors"), size).lookup(words)


@pytest.mark.parametrize(
    "content",
    [
        GLOVE.encode(),
        ("7 3\n" + GLOVE.replace("\n", " \n")).encode(),
        GLOVE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        GLOVE.encode("utf-16"),
        unicodedata.normalize("NFD", GLOVE + "the 9 9 9").encode(),
        gzip.compress(GLOVE.encode(), mtime=0),
        zipped(README="About", vectors=GLOVE),
        zipped(**{"glove.13d": "the" + " 0" * 13, "glove.3d": GLOVE}),
    ],
    ids=["glove", "fasttext", "windows", "utf-16", "nfd-and-repeat", "gzip", "zip", "zip-of-sizes"],
)
def test_vector_files_of_every_form_read_alike(tmp_path, content):
    found, size = lookup(tmp_path, content)
    assert size == 3
    toys.assert_trees_close(found, {word: np.array(vector) for word, vector in WANTED.items()})


def test_a_few_bad_lines_are_skipped_with_a_warning(tmp_path, caplog):
    found, _ = lookup(tmp_path, (GLOVE + "a 1 2\nb 1 nan 3\n").encode(), ["the", "a", "b"])
    assert list(found) == ["the"]
    assert "lines [8, 9]" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xba\x16\x4f\x2f\x0c", "binary file"),
        (b"2 3\nthe " + np.ones(3, np.float32).tobytes(), "binary file"),
        (b"", "not a GloVe"),
        (b"the,1,2,3\n", "not a GloVe"),
        (b"1 4\nthe 1 2 3\n", "promises 4"),
        (b"other 1 2 3\n", "none of the words"),
        (b"x 1 2 3\n" * 20 + b"the 1 2\n" * 11, "line 21"),
        (gzip.compress(GLOVE.encode(), mtime=0)[:-9], "incomplete"),
        (zipped(a=GLOVE, b=GLOVE), "unpack the one"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        lookup(tmp_path, content)


@pytest.mark.parametrize("name", ["glove.txt", "./models/bert", "/no/such"])
def test_a_missing_path_is_not_taken_for_a_hub_name(name):
    with pytest.raises(UserError, match="no file or folder"):
        open_vectors(name, 3)


def test_the_reduced_table_is_scaled_principal_components():
    table = np.random.default_rng(0).normal(3, [1, 9, 2, 5], (500, 4)).astype(np.float32)
    left, values, _ = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    wanted = (left * values)[:, :2]
    reduced = reduce_table(table.copy(), 2)
    np.testing.assert_allclose(abs(reduced), abs(wanted) * 0.2 / wanted.std(), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_model_folder_gives_subwords_and_never_cuts_a_text(tmp_path, dtype):
    vocabulary = {"[UNK]": 0, "good": 1, "##ness": 2, "bad": 3}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = np.random.default_rng(0).normal(size=(4, 5)).astype(dtype)
    weights = {"bert.embeddings.word_embeddings.weight": table}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")

    texts = encode_texts(["goodness good"], ["bad good"], open_vectors(str(tmp_path), 3), seed=0)
    assert (texts.source[0][0].tolist(), texts.scored[0][0].tolist()) == ([1, 2, 1], [3, 1])
    reduced = reduce_table(table.astype(np.float32), 3)
    np.testing.assert_array_equal(texts.source_table[1:], reduced[1:3])
    np.testing.assert_array_equal(texts.unseen_table, reduced[3:])
    _, saved = open_vectors(str(tmp_path), 3).with_trained({"##ness": np.ones(3)})
    np.testing.assert_array_equal(saved, [*reduced[:2], np.ones(3), reduced[3]])


def test_a_saved_model_keeps_a_files_other_words_beside_its_trained_ones(tmp_path):
    (tmp_path / "a.txt").write_text("the 1 2\ngood 3 4\n")
    trained = {"good": np.array([5, 6]), "new": np.array([7, 8])}
    words, table = open_vectors(str(tmp_path / "a.txt"), 2).with_trained(trained)
    assert (words, table.tolist()) == (["the", "good", "new"], [[1, 2], [5, 6], [7, 8]])


def test_an_unseen_word_without_a_vector_is_zero():
    texts = encode_texts(["a b"], ["c"], open_vectors("random", 4), seed=0)
    assert texts.source_table[1:].all()
    np.testing.assert_array_equal(texts.unseen_table, np.zeros((1, 4)))


def test_a_failing_hub_is_an_error_that_names_the_alternatives(server, tmp_path):
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    environment["HF_HUB_DISABLE_TELEMETRY"] = "1"
    flags = ["--config=demo", "--config.model.vectors=some/model", f"--workdir={tmp_path}/run"]
    command = [sys.executable, "-m", "lengthxfer.main", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert any("some/model" in request for request in server.requests)
    assert all(word in done.stderr.splitlines()[-1] for word in ("some/model", "GloVe", "random"))
    assert not (tmp_path / "run").exists()
