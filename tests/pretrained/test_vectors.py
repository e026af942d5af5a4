import gzip
import io
import os
import subprocess
import sys
import unicodedata
import zipfile

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

from lengthxfer.errors import UserError
from lengthxfer.methods.backbones import CnnBackbone
from lengthxfer.pretrained.vectors import open_vectors, reduce_table
from lengthxfer.text.segments import Segmenter
from lengthxfer.training.devices import Devices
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
    path = tmp_path / {b"\x1f\x8b": "a.gz", b"PK": "a.zip"}.get(content[:2], "a.txt")
    path.write_bytes(content)
    return open_vectors(str(path), size).lookup(words)


@pytest.mark.parametrize(
    "content",
    [
        GLOVE.encode(),
        ("7 3\n" + GLOVE.replace("\n", " \n")).encode(),
        GLOVE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        GLOVE.replace(" ", "\t").encode(),
        ("the\r 9 9 9\n" * 11 + GLOVE).encode(),
        unicodedata.normalize("NFD", GLOVE + "the 9 9 9").encode(),
        gzip.compress(GLOVE.encode(), mtime=0),
        zipped(README="About", vectors=GLOVE),
        zipped(**{"glove.13d": "the" + " 0" * 13, "glove.3d": GLOVE}),
    ],
    ids=[
        *("glove", "fasttext", "windows", "tabs", "return-in-word"),
        *("nfd-and-repeat", "gzip", "zip", "zip-of-sizes"),
    ],
)
def test_vector_files_of_every_form_read_alike(tmp_path, content):
    found, size = lookup(tmp_path, content)
    assert size == 3
    toys.assert_trees_close(found, {word: np.array(vector) for word, vector in WANTED.items()})


def test_a_few_bad_lines_are_skipped_with_a_warning(tmp_path, caplog):
    found, _ = lookup(tmp_path, (GLOVE + "a 1 2\nb 1 nan 3\n").encode(), ["the", "a", "b"])
    assert list(found) == ["the"]
    assert "lines [8, 9]" in caplog.text


def test_words_cut_in_mid_character_are_skipped_and_counted(tmp_path, caplog):
    cut = b"".join(f"{i}좋다".encode()[:-1] + b" 9 9 9\n" for i in range(30))
    found, _ = lookup(tmp_path, b"37 3\n" + cut + GLOVE.encode())
    toys.assert_trees_close(found, {word: np.array(vector) for word, vector in WANTED.items()})
    (warning,) = caplog.messages
    assert "skipped 30 words" in warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xba\x16\x4f\x2f\x0c", "binary file"),
        (b"2 3\nthe " + np.ones(3, np.float32).tobytes(), "binary file"),
        (b"", "not a GloVe"),
        (GLOVE.encode("utf-16"), "in UTF-8"),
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

    backbone = cnn_backbone(tmp_path, "goodness good")
    assert backbone.encode(["goodness good"])[0][0][0].tolist() == [1, 2, 1]
    reduced = reduce_table(table.astype(np.float32), 3)
    np.testing.assert_array_equal(backbone.initial_params()["embedding"]["table"][1:], reduced[1:3])
    expected = [np.ones(3), np.ones(3), reduced[3]]
    np.testing.assert_array_equal(after_training(backbone, "goodness bad"), expected)


def cnn_backbone(vectors, text):
    config = toys.config({"model.vectors": str(vectors), "model.embedding_size": 3})
    return CnnBackbone(config, Segmenter(), [text])


def after_training(backbone, text):
    """The vectors of a text's tokens in a model whose training has set its own to one."""
    trained = jax.tree.map(np.ones_like, backbone.initial_params())
    network = backbone.scorer(None, trained, Devices.first())
    ((ids,),) = network.tokens.encode([text])
    return network.params["embedding"]["table"][ids].tolist()


def test_a_model_keeps_a_files_other_words_and_an_unknown_word_is_zero(tmp_path):
    (tmp_path / "a.txt").write_text("the 1 2\ngood 3 4\n")
    backbone = cnn_backbone(tmp_path / "a.txt", "good new")
    assert backbone.initial_params()["embedding"]["table"][1:].all()
    assert after_training(backbone, "the good new other") == [[1, 2], [1, 1], [1, 1], [0, 0]]


def test_a_failing_hub_is_an_error_that_names_the_alternatives(server, tmp_path):
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    environment |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
    flags = ["--config=demo", "--config.model.vectors=some/model", f"--workdir={tmp_path}/run"]
    command = [sys.executable, "-m", "lengthxfer.main", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert any("some/model" in request for request in server.requests)
    assert all(word in done.stderr.splitlines()[-1] for word in ("some/model", "GloVe", "random"))
    assert not (tmp_path / "run").exists()
