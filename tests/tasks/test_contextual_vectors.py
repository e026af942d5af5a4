import dataclasses
import shutil

import jax
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import lengthxfer
from lengthxfer import pretrained
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import build_method
from lengthxfer.methods.backbones import CnnBackbone, cnn_backbone
from lengthxfer.models import Bert, batch_sequences
from lengthxfer.pretrained import frozen, stored
from lengthxfer.pretrained.projection import fit_projection, project
from lengthxfer.tasks import transfer
from lengthxfer.text.segments import Segmenter
from tests import toys

TEXTS = ["w1 w2 w3 w4 w5 w6 w7", "싫다 w1", "w9 좋다 w1 w8"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    words = " ".join([*(f"w{index}" for index in range(30)), "좋다 싫다 unseen ."])
    return toys.write_bert(tmp_path_factory.mktemp("bert"), [words])


def backbone(vectors, layers=2):
    config = toys.config({"model.vectors": vectors, "model.vector_layers": layers})
    return cnn_backbone(config, Segmenter(), TEXTS)


@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(False, 0.005), (True, 0.1)])
def test_the_vectors_are_the_principal_components_of_the_plain_berts_states(
    bert, tmp_path, monkeypatch, has_bfloat16, tolerance
):
    monkeypatch.setattr(frozen, "has_fast_bfloat16", lambda: has_bfloat16)
    source = pretrained.load(bert)
    params = toys.random_params(Bert(source.config), batch_sequences([[1]]))
    params = jax.tree.map_with_path(lambda path, x: x / 4 + (path[-1].key == "scale"), params)
    source.tokenizer.save(str(tmp_path / "tokenizer.json"))
    stored.write(tmp_path, source.config, {"bert": params}, 16)
    rows = batch_sequences([source.tokenizer.encode(text).ids for text in TEXTS])
    plain = Bert(dataclasses.replace(source.config, layers=2))
    hidden, mask = jax.device_get(jax.jit(plain.apply)({"params": params}, rows))
    expected = 2 * normalize(PCA(toys.SIZE).fit_transform(hidden[mask]))

    documents, table = backbone(str(tmp_path)).encode(TEXTS)
    ours = table[np.concatenate([segment for (segment,) in documents])].astype(float)
    np.testing.assert_allclose(pdist(ours), pdist(expected), atol=tolerance)  # In any basis.
    assert table.dtype == np.float16


@pytest.mark.parametrize("seed", range(3))
def test_rounding_does_not_turn_the_projection(seed):
    """Two axes have the same variance, so that the least noise turns them."""
    random = np.random.default_rng(seed)
    white = PCA(whiten=True).fit_transform(random.normal(size=(500, 8)))
    states = white * [3, 3, 2, 1, 0.1, 0.1, 0.1, 0.1]
    noisy = [states + 1e-4 * random.normal(size=states.shape) for _ in range(2)]
    first, second = (project(states, **fit_projection(each, 4)) for each in noisy)
    np.testing.assert_allclose(first, second, atol=1e-2)


def test_states_that_do_not_fit_in_memory_are_mapped_from_a_file(bert, monkeypatch):
    documents, table = backbone(bert).encode(TEXTS)
    monkeypatch.setattr(frozen, "_MOST_BYTES_IN_MEMORY", 10)
    monkeypatch.setattr(frozen.FrozenBert, "_states", None)  # They all come from the cache.
    again, mapped = backbone(bert).encode(TEXTS)
    assert isinstance(mapped, np.memmap)
    np.testing.assert_array_equal(mapped, table)
    np.testing.assert_equal(again, documents)


def test_word_vectors_have_no_layers_and_a_model_has_only_so_many(bert):
    assert isinstance(backbone("random"), CnnBackbone)
    with pytest.raises(UserError, match=r"vector_layers is 4, but .* has only 3"):
        backbone(bert, layers=4)


def test_balanced_classes_weigh_alike_in_the_loss(tmp_path):
    splits = toys.splits([f"w{index}" for index in range(20)], [0, 1, 1, 1] * 5)
    method = build_method(toys.config({"train.balance_classes": True}), splits)
    batch = method.plan(0, tmp_path).batch(0, 0)
    totals = [batch.weights[batch.labels == label].sum() for label in (0, 1)]
    np.testing.assert_allclose(totals, [8, 8], rtol=1e-6)


@pytest.mark.usefixtures("toy_data", "_few_texts_calibrate")
def test_the_recipe_learns_and_its_saved_model_needs_nothing_else(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen, "_MOST_BYTES_IN_MEMORY", 10)
    own = shutil.copytree(bert, tmp_path / "bert")
    settings = {"model.vectors": str(own), "model.vector_layers": 2, "model.embedding_size": 24}
    settings |= {"model.calibration": "pseudo", "model.stepwise_pretraining": False}
    settings |= {"train.balance_classes": True, "train.averaging": 0.2, "train.epochs": 12}
    config = toys.config(settings | {"model.filters": 16, "train.learning_rate": 10.0})
    results = toys.run(config, tmp_path / "run", save_model=True)
    assert results["fast_path"]
    assert results["auc"] > 0.9

    texts = transfer.load_data(config).scored.texts
    shutil.rmtree(own)
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path / "empty"))
    model, expected = lengthxfer.load(tmp_path / "run/model"), toys.predictions(tmp_path / "run")
    np.testing.assert_allclose(model.predict_proba(texts), expected["answer"], atol=1e-2)
    np.testing.assert_allclose(model.predict_proba(texts[:1]), expected["answer"][:1], atol=1e-2)
    (explained,) = model.explain(["W1 w2 좋다! W3 싫다 w4."])
    assert [x["text"] for x in explained["sentences"]] == ["W1 w2 좋다!", "W3 싫다 w4."]
