import jax
import numpy as np
import pytest

from lengthxfer.data.tokens import SequenceTokens
from lengthxfer.tasks import classify, report
from tests import toys

SMALL = {
    "model.vectors": "random",
    "model.embedding_size": 16,
    "model.lstm_size": 8,
    "data.max_length": 28,
    "train.epochs": 10,
    "train.patience": 10,
    "train.batch_size": 12,
    "train.learning_rate": 0.02,
}


def run(folder, settings, devices=1):
    config = toys.task_config("classify", SMALL | settings)
    return classify.run(config, folder, jax.devices()[:devices])


@pytest.mark.parametrize("name", ["conv_pool_cnn", "lstm", "encoder_lstm"])
def test_each_small_model_learns_a_planted_word(toy_data, tmp_path, name):
    toys.write_imdb(toy_data)
    results = run(tmp_path / "run", {"model.name": name})
    assert results["accuracy"] >= 0.9
    cut = {"texts": 20, "texts_cut": 2, "tokens": 491, "tokens_cut": 3, "longest_cut": 2}
    assert results["truncation"]["scored"] == cut
    assert "2 of 20 scored texts, losing 3 of 491 tokens" in report.summarise(results)


def test_test_labels_and_devices_change_nothing_in_training(toy_data, tmp_path):
    toys.write_imdb(toy_data)
    before = run(tmp_path / "a", {"train.steps": 5})
    toys.write_imdb(toy_data, change_test=lambda label: 1 - label)
    after = run(tmp_path / "b", {"train.steps": 5}, devices=4)
    losses = [[line["loss"] for line in toys.logged(tmp_path, name)] for name in "ab"]
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert after["auc"] == pytest.approx(1 - before["auc"])
    assert after["steps"] == 5


@pytest.mark.parametrize("trains", [True, False])
def test_embeddings_can_be_frozen(toy_data, tmp_path, monkeypatch, trains):
    toys.write_imdb(toy_data)
    tables, train = [], classify.train

    def watch(trainer, run):
        trained = train(trainer, run)
        tables.extend(params["embedding"]["table"] for params in (run.params, trained.params))
        return trained

    monkeypatch.setattr(classify, "train", watch)
    run(tmp_path / "run", {"train.steps": 2, "model.train_embeddings": trains})
    assert np.array_equal(*tables) != trains


def test_a_cut_text_keeps_its_frame():
    texts, counts = classify.cut_texts(
        [np.arange(10, 20), np.arange(3)], SequenceTokens([], 5, (2,), (3,))
    )
    assert [text.tolist() for text in texts] == [[2, 10, 11, 12, 3], [2, 0, 1, 2, 3]]
    assert (counts["texts_cut"], counts["tokens_cut"]) == (1, 7)
