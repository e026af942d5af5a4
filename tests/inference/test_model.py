import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, strategies

from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import batch_documents, into_parts
from lengthxfer.errors import UserError
from lengthxfer.inference import folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.networks import DocumentScorer
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens
from lengthxfer.training.devices import Devices
from tests import toys

WORDS = [f"w{index}" for index in range(toys.NUM_TOKENS - 3)] + ["."]


def random_model(direction):
    module = toys.method({"data.direction": direction}).model
    params, tokens = toys.random_params(module), SentenceTokens(WORDS)
    return Classifier(DocumentScorer(module, params, tokens), ["a", "b", "c"], [0.2, 0.5, 0.3], {})


MODELS = {name: random_model(f"{name}_to_{name}") for name in ("short", "long")}
texts = strategies.lists(strategies.sampled_from([*WORDS, "new", ".", "\n"])).map(" ".join)


def long_text(sentences):
    random = np.random.default_rng(0)
    return " ".join(" ".join(random.choice(WORDS[:-1], 9)) + "." for _ in range(sentences))


def definition(model, text):
    return model.scorer.module.apply(
        {"params": model.scorer.params}, batch_documents(model.scorer.tokens.encode([text]))
    )


@pytest.mark.parametrize("source", MODELS)
@given(strategies.lists(texts, min_size=1, max_size=4))
def test_no_answer_depends_on_its_neighbours(source, some):
    model = MODELS[source]
    together = model.probabilities([long_text(300), *some])[1:]
    alone = np.concatenate([model.probabilities([text]) for text in some])
    np.testing.assert_allclose(together, alone, atol=1e-6, equal_nan=False)


def test_answers_and_weights_are_the_modules_own():
    text, model = long_text(5), MODELS["long"]
    outputs, (explanation,) = definition(model, text), model.explain([text])
    np.testing.assert_allclose(model.probabilities([text]), outputs.probabilities, atol=1e-6)
    sentences = explanation["sentences"]
    np.testing.assert_allclose([x["weight"] for x in sentences], outputs.attention, atol=1e-6)
    odds = np.exp(outputs.segment_logits["joint"])
    found = [list(x["probabilities"].values()) for x in sentences]
    np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_text_of_many_parts_is_read_whole():
    text = long_text(2000)
    assert len(into_parts(MODELS["short"].scorer.tokens.encode([text]))[0]) == 5
    expected = definition(MODELS["short"], text).probabilities
    np.testing.assert_allclose(MODELS["short"].probabilities([text]), expected, atol=1e-5)
    sentences = next(MODELS["long"].explain([text]))["sentences"]
    assert (len(sentences), sentences[-1]["end"]) == (2000, len(text))
    assert sum(each["weight"] for each in sentences) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("distinct", "layout", "most"),
    [(99, "packed", 262144), (10**5, "packed", 32768), (99, "bucketed", 32768)],
)
def test_only_packed_texts_whose_tokens_repeat_get_large_batches(distinct, layout, most):
    documents = [[ids] for ids in 1 + np.arange(600 * 1016).reshape(600, -1) % distinct]
    batches = DocumentBatcher(toys.LAYOUTS[layout], shards=1).for_prediction(documents).batches
    members = [batch.part_of_row[batch.part_of_row >= 0] for batch in batches]
    assert np.concatenate(members).tolist() == list(range(600))
    assert 1024 * max(map(len, members)) == most


def test_several_devices_and_the_plain_path_predict_as_one_cpu_does():
    model, some = MODELS["long"], [long_text(900), "w1", long_text(3)]
    network = dataclasses.replace(model.scorer, devices=Devices(tuple(jax.devices()[:3])))
    found = dataclasses.replace(model, scorer=network).predict(some, all_heads=True)
    toys.assert_trees_close(found, model.predict(some, all_heads=True))


@pytest.mark.parametrize("kind", ["os.system", "lengthxfer.methods.letranets.build"])
def test_a_models_file_can_name_nothing_but_modules(kind):
    with pytest.raises(UserError, match="first import the file that registers it"):
        folder._build({"kind": kind}, Path("model"))


@given(strategies.integers(0, 100))
def test_windows_hold_every_token_once(count):
    windows = SequenceTokens([], 8, (-1,), (-2,)).windows(np.arange(count))
    assert np.concatenate([each[1:-1] for each in windows]).tolist() == list(range(count))
    assert max(map(len, windows)) <= 8


@pytest.mark.parametrize("file", ["model.json", "weights.safetensors", "words.json"])
@pytest.mark.parametrize("damage", ["missing", "cut", "changed"])
def test_a_damaged_folder_is_refused_by_file(tmp_path, file, damage):
    folder.save(MODELS["long"], tmp_path, overwrite=False)
    content = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(
        content[:-9] if damage == "cut" else b"4".join(content.rsplit(b"3", 1))
    )
    if damage == "missing":
        (tmp_path / file).unlink()
    with pytest.raises(UserError, match=file):
        folder.load(tmp_path)


def test_a_newer_folder_is_refused_by_version(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*upgrade"):
        folder.load(tmp_path)


def test_a_failed_save_leaves_the_old_model_and_users_files_are_never_replaced(
    tmp_path, monkeypatch
):
    folder.save(MODELS["long"], tmp_path / "model", overwrite=False)
    rename = Path.rename

    def fail_to_move_in(path, target):
        if path.suffix == ".partial":
            raise OSError("disk full")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_to_move_in)
    with pytest.raises(OSError, match="disk full"):
        folder.save(MODELS["short"], tmp_path / "model", overwrite=True)
    assert folder.load(tmp_path / "model").scorer.module == MODELS["long"].scorer.module
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    (tmp_path / "model/notes.txt").touch()
    with pytest.raises(UserError, match="not just a saved model"):
        folder.save(MODELS["short"], tmp_path / "model", overwrite=True)
