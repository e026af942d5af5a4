import dataclasses

import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer import pretrained
from lengthxfer.batching.documents import batch_documents
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import build_method
from lengthxfer.keys import ENGLISH_ENCODER
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.models import Bert, TextBert, batch_sequences
from lengthxfer.pretrained import stored
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.tasks import transfer
from lengthxfer.text.segments import Segmenter
from tests import toys

WORDS = " ".join([*(f"w{index}" for index in range(30)), "좋다 싫다 unseen ."])


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return toys.write_bert(tmp_path_factory.mktemp("bert"), [WORDS, *toys.raw_reviews(30)[0]])


def backbone(bert, **keys):
    settings = {f"model.{key}": value for key, value in keys.items()}
    return BertBackbone(toys.config(settings | {"model.pretrained": bert}), Segmenter())


@pytest.mark.parametrize(("layers", "tuned"), [(3, 0), (2, 0), (3, 2)])
def test_an_encoding_is_the_mean_state_of_the_plain_bert(bert, tmp_path, layers, tuned):
    source = pretrained.load(bert)
    params = toys.random_params(Bert(source.config), batch_sequences([[1]]))
    source.tokenizer.save(str(tmp_path / "tokenizer.json"))
    stored.write(tmp_path, source.config, {"bert": params}, 16)
    texts = ["w1 w2 w3 w4 w5 w6 w7", "싫다", "w9 좋다"]
    rows = batch_sequences([source.tokenizer.encode(text).ids for text in texts])
    plain = Bert(dataclasses.replace(source.config, layers=layers))
    hidden, mask = jax.device_get(jax.jit(plain.apply)({"params": params}, rows))
    means = np.array([states[kept].mean(axis=0) for states, kept in zip(hidden, mask, strict=True)])

    made = backbone(str(tmp_path), pretrained_layers=layers, tuned_layers=tuned)
    documents, vectors = made.encode(texts)
    weights, batch = made.encoder_params(documents, vectors), batch_documents(documents, vectors)
    (ours,) = jax.jit(made.encoder().apply)({"params": weights}, batch.vectors, batch.whole)
    np.testing.assert_allclose(ours * weights["scale"] + weights["centre"], means, atol=1e-5)
    np.testing.assert_allclose(weights["centre"], means.mean(axis=0), atol=1e-5)


def test_heads_on_a_bert_start_at_the_class_prior(bert):
    splits = toys.splits([f"w{index}" for index in range(11)], [0] + [1] * 10)
    params = build_method(toys.config({"model.pretrained": bert}), splits).initial_params(
        0, jax.random.key(0)
    )
    np.testing.assert_allclose(jax.nn.softmax(params["bag_head"]["bias"]), [1 / 6, 5 / 6], 1e-6)


def test_a_text_beyond_the_positions_is_read_whole(bert):
    made = backbone(bert)
    (first, second), _ = made.encode([f"{'w1 ' * 40}{last}" for last in ("좋다", "싫다")])
    assert (first[0] == second[0]).tolist() == [True, True, False]

    encoder = TextBert(dataclasses.replace(pretrained.load(bert).config, layers=1))
    vectors = np.random.default_rng(0).normal(size=(41, 32)).astype(np.float32)
    batch = batch_documents([[np.arange(1, 33)], [np.arange(1, 17)], [np.arange(17, 33)]], vectors)
    (means,), _ = jax.jit(encoder.init_with_output)(jax.random.key(0), batch.vectors, batch.whole)
    np.testing.assert_allclose(means[0], means[1:].mean(axis=0), atol=1e-6)


def test_the_cache_goes_by_content_and_settings(bert, monkeypatch, tmp_path):
    monkeypatch.setenv("LENGTHXFER_CACHE", str(tmp_path))
    encoded, states = [], FrozenBert._states

    def counted(self, params, *batch):
        encoded.extend(found := states(self, params, *batch))
        return found

    def rows(texts, **keys):
        encoded.clear()
        documents, vectors = backbone(bert, **keys).encode(texts)
        return [vectors[document[0][0]] for document in documents], len(encoded)

    monkeypatch.setattr(FrozenBert, "_states", counted)
    (first, second, _), count = rows(["w1", "w2", "w1"])
    again, new = rows(["w3", "w2", "w1"])
    assert (count, new, rows(["w1"], pretrained_layers=2)[1]) == (2, 1, 1)
    np.testing.assert_array_equal(again[1:], [second, first])
    for path in tmp_path.glob("features/*"):
        path.write_text("damaged " * 99)
    with pytest.raises(UserError, match="can be deleted"):
        backbone(bert)


@pytest.mark.usefixtures("toy_data", "_few_texts_calibrate")
@pytest.mark.parametrize(
    ("name", "direction", "tuned", "devices"),
    [("bagged_cnn", "long_to_short", 0, 2), ("letranets", "short_to_long", 1, 1)],
)
def test_it_learns_and_its_saved_model_repeats_the_run(
    bert, tmp_path, name, direction, tuned, devices
):
    settings = {"data.name": "mov_ko", "data.direction": direction, "model.name": name}
    settings |= {"model.pretrained": bert, "model.tuned_layers": tuned, "train.folds": 1}
    settings |= {"model.calibration": "unlabeled", "model.stepwise_pretraining": False}
    config = toys.task_config("transfer", settings | {"train.learning_rate": 10.0})
    results = toys.run(config, tmp_path / "run", devices, save_model=True)
    assert min(results["auc"], results["folds"][0]["uncalibrated"]["auc"]) > 0.8

    model = lengthxfer.load(tmp_path / "run/model")
    texts = transfer.load_data(config).scored.texts
    expected = toys.predictions(tmp_path / "run")["answer"]
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(texts[:1]), expected[:1], atol=1e-4)
    now, then = model._model.scorer.params, pretrained.load(bert).params["bert"]
    toys.assert_trees_close(now["frozen"]["layer_1"], then["layer_1"], tolerance=0)
    if tuned:
        kernels = (x["expand"]["kernel"] for x in (now["bag_encoder"]["layer_0"], then["layer_2"]))
        assert 0 < np.abs(np.subtract(*kernels)).max() < 0.01


ON_AN_ENCODER = {"model.name": "bagged_cnn", "train.learning_rate": 0.1, "train.max_norm": 0.3}


def test_a_network_on_an_encoder_and_ones_own_texts(bert):
    model = lengthxfer.LengthTransferClassifier(config=ON_AN_ENCODER | {"model.pretrained": bert})
    model.fit(*toys.raw_reviews(150), unlabeled=toys.raw_reviews(120, 4, seed=1)[0])
    assert model.score(*toys.raw_reviews(30, 4, seed=2)) > 0.9
    assert model._model.calibration.shares == pytest.approx([1 / 3] * 3, abs=0.02)
    model.config["model.calibration"] = "unlabeled"
    with pytest.warns(UserWarning, match="calibration was skipped: it needs 100 texts"):
        model.fit(*toys.raw_reviews(150), unlabeled=toys.raw_reviews(9, 4)[0])


def test_calibration_warns_when_it_moves_many_answers(bert):
    texts, labels = toys.raw_reviews(150, labels=("bad", "good"))
    only_bad = toys.raw_reviews(120, 4, labels=("bad",))[0]
    model = lengthxfer.LengthTransferClassifier(config=ON_AN_ENCODER | {"model.pretrained": bert})
    with pytest.warns(UserWarning, match="from 100% / 0% to .*model.target_shares"):
        model.fit(texts, labels, only_bad)
    model.config["model.target_shares"] = (1, 0)
    assert np.mean(model.fit(texts, labels, only_bad).predict(only_bad) == "bad") > 0.98


@pytest.mark.usefixtures("toy_data")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.tuned_layers": 4}, "the 3 layers of"),
        ({"model.pretrained": ENGLISH_ENCODER}, "start from --config=mov_ko_best"),
        ({"model.target_shares": (1, 2)}, "needs unlabelled texts"),
        ({"model.target_shares": (1, 2, 3), "model.calibration": "unlabeled"}, "needs 2 numbers"),
        ({"data.unlabeled": "a.txt"}, "a named set brings its own"),
        ({"data.direction": "long_to_long", "model.calibration": "unlabeled"}, "training texts"),
    ],
)
def test_what_cannot_work_is_refused_before_a_workdir_is_made(bert, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        transfer.run(toys.config({"model.pretrained": bert} | change), tmp_path / "run")
    assert not (tmp_path / "run").exists()
