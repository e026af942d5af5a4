import dataclasses

import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer import cli, models, pretrained
from lengthxfer.errors import UserError
from lengthxfer.pretrained import frozen
from lengthxfer.text.subwords import special_tokens
from tests import toys

TEXTS, LABELS = toys.raw_reviews(40, sentences=1)
MIXED = [*TEXTS[:9], " ".join(TEXTS), "", TEXTS[0]]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toys.write_bert(tmp_path_factory.mktemp("bert"), TEXTS, positions=80)


def by_definition(name, text):
    source = pretrained.load(name)
    special = special_tokens(source.tokenizer)
    ids = source.tokenizer.encode(text, add_special_tokens=False).ids
    windows = np.array_split(ids, max(1, -(-len(ids) // 78)))
    rows = models.batch_sequences([[special.cls, *x, special.sep] for x in windows], 80)
    states, mask = jax.jit(models.Bert(source.config).apply)(
        {"params": source.params["bert"]}, rows
    )
    return np.asarray(states)[np.asarray(mask)].mean(axis=0)


@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(False, 1e-5), (True, 0.03)])
def test_a_vector_is_the_mean_state_of_the_whole_text(bert, monkeypatch, has_bfloat16, tolerance):
    monkeypatch.setattr(frozen, "has_fast_bfloat16", lambda: has_bfloat16)
    found = lengthxfer.embed(bert, MIXED)
    assert found.dtype == np.float32
    np.testing.assert_allclose(
        found[8:], [by_definition(bert, x) for x in MIXED[8:]], atol=tolerance
    )
    np.testing.assert_allclose(lengthxfer.embed(bert, MIXED[7:2:-1]), found[7:2:-1], atol=1e-6)


def test_the_command_writes_a_saved_models_vectors_in_order(bert, tmp_path, monkeypatch):
    model = lengthxfer.LengthTransferClassifier("best", config={"model.pretrained": bert})
    model.fit(TEXTS, LABELS).save(tmp_path / "model")
    (tmp_path / "texts.txt").write_text("".join(f"{x}\n" for x in MIXED))
    monkeypatch.setattr("lengthxfer.commands.inputs.TEXTS_AT_ONCE", 5)
    monkeypatch.chdir(tmp_path)
    assert cli.main(["embed", "model", "texts.txt", "--out", "vectors.npy"]) == 0
    np.testing.assert_allclose(np.load("vectors.npy"), lengthxfer.embed(bert, MIXED), atol=1e-6)
    assert cli.main(["embed", "model", "texts.txt", "--out", "vectors.csv"]) == 1


def test_a_model_without_an_encoder_is_refused(tmp_path):
    model = lengthxfer.LengthTransferClassifier(config={"model.vectors": "random"})
    model.fit(TEXTS, LABELS).save(tmp_path / "model")
    with pytest.raises(UserError, match="has no encoder"):
        lengthxfer.embed(tmp_path / "model", TEXTS)


@pytest.mark.parametrize(
    "layout", [{}, {"relative_buckets": 8}, {"architecture": "modern", "attention_window": 2}]
)
def test_packed_texts_get_the_states_that_they_have_alone(layout):
    model = models.Bert(dataclasses.replace(models.BertConfig(30, 8, 2, 2, 8), **layout))
    alone = models.batch_sequences([np.arange(1, 10), np.arange(20, 25)])
    packed = models.batch_sequences([[*range(1, 10), *range(20, 25)]], 16)
    packed = packed.replace(segment_ids=np.repeat([1, 2, 0], [9, 5, 2])[None])
    params = {"params": toys.random_params(model, alone)}
    found = [
        np.asarray(x)[np.asarray(y)]
        for x, y in (jax.jit(model.apply)(params, z) for z in (alone, packed))
    ]
    np.testing.assert_allclose(*found, atol=1e-5)
