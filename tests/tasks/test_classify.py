import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import build_method, fit
from lengthxfer.tasks import classify, report
from lengthxfer.text.tokens import SequenceTokens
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
    return toys.run(config, folder, devices)


@pytest.mark.parametrize("name", ["conv_pool_cnn", "lstm", "encoder_lstm"])
def test_each_small_model_learns_a_planted_word(toy_data, tmp_path, name):
    toys.write_imdb(toy_data)
    results = run(tmp_path / "run", {"model.name": name})
    assert results["accuracy"] >= 0.9
    cut = {"texts": 20, "texts_cut": 2, "tokens": 491, "tokens_cut": 3, "longest_cut": 2}
    assert results["truncation"]["scored"] == cut
    scored = classify.load_data(toys.task_config("classify", SMALL)).scored.texts
    assert results["scored_cut"] == "".join(str(int(len(x.split()) > 28)) for x in scored)
    assert "2 of 20 scored texts, losing 3 of 491 tokens" in report.summarise(results)


def test_test_labels_and_devices_change_nothing_in_training(toy_data, tmp_path):
    toys.write_imdb(toy_data)
    settings = {"train.steps": 5, "model.word_dropout": 0.3}
    before = run(tmp_path / "a", settings)
    toys.write_imdb(toy_data, change_test=lambda label: 1 - label)
    after = run(tmp_path / "b", settings, devices=4)
    losses = [[line["loss"] for line in toys.logged(tmp_path, name)] for name in "ab"]
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert after["auc"] == pytest.approx(1 - before["auc"])
    assert after["steps"] == 5


@pytest.mark.parametrize("trains", [True, False])
def test_embeddings_can_be_frozen(toy_data, tmp_path, trains):
    toys.write_imdb(toy_data)
    settings = SMALL | {"train.steps": 2, "model.train_embeddings": trains}
    config = toys.task_config("classify", settings)
    splits = classify.load_data(config).splits
    before = build_method(config, splits).initial_params(0, jax.random.key(0))
    after = fit(config, splits, tmp_path / "run").scorer.params
    assert np.array_equal(before["embedding"]["table"], after["embedding"]["table"]) != trains


@pytest.mark.parametrize(
    ("max_length", "chunk_length", "keep_tail", "kept"),
    [
        (5, None, False, [2, 10, 11, 12, 3]),
        (8, None, True, [2, 10, 11, 16, 17, 18, 19, 3]),
        (13, 5, False, [2, 10, 11, 12, 3, 2, 13, 14, 15, 3, 2, 16, 3]),
        (12, 5, False, [2, 10, 11, 12, 3, 2, 13, 14, 15, 3]),
    ],
)
def test_a_cut_text_keeps_its_special_tokens(max_length, chunk_length, keep_tail, kept):
    tokens = SequenceTokens([], max_length, (2,), (3,), chunk_length)
    whole = [np.arange(10, 20), np.arange(7, 10), np.arange(0)]
    texts = [tokens.truncated(ids, "head_tail" if keep_tail else "head") for ids in whole]
    assert [text.tolist() for text in texts] == [kept, [2, 7, 8, 9, 3], [2, 3]]
    assert tokens.capacity == sum(x > 3 for x in kept)


def test_a_bag_of_chunks_reads_beyond_berts_positions_and_can_be_saved(toy_data, tmp_path):
    texts, labels = toys.raw_reviews(60, labels=("bad", "good"))
    texts = [f"{'The film and the plot. ' * 3}{text}" for text in texts]  # 18 tokens say nothing.
    settings = {
        "data.name": toys.write_table(tmp_path / "a.csv", text=texts, label=labels),
        "data.max_length": 32,
        "model.name": "bert",
        "model.pretrained": toys.write_bert(tmp_path / "bert", texts, positions=16),
        "model.dropout": 0.0,
        "train.batch_size": 8,
        "train.epochs": 25,
        "train.patience": 25,
        "train.learning_rate": 0.005,
    }
    with pytest.raises(UserError, match=r"at most 16 tokens.*model.long_texts=chunks"):
        classify.run(toys.task_config("classify", settings), tmp_path / "run")
    settings |= {"model.long_texts": "chunks", "model.chunk_length": 16}
    config = toys.task_config("classify", settings)
    results = toys.run(config, tmp_path / "run", save_model=True)
    assert results["accuracy"] == 1
    assert lengthxfer.load(tmp_path / "run/model").predict(texts).tolist() == labels


def test_the_ensemble_reads_passages_and_never_trains_on_the_dev_texts(tmp_path):
    texts, labels = toys.raw_reviews(100, sentences=6, labels=("bad", "good"))
    path = toys.write_table(tmp_path / "a.csv", text=texts, label=labels)
    settings = {"data.name": path, "model.name": "ensemble", "model.vectors": "random"}
    config = toys.task_config("classify", settings | {"model.passage_length": 80})
    assert toys.run(config, tmp_path / "run", save_model=True)["accuracy"] >= 0.9
    (found,) = lengthxfer.load(tmp_path / "run/model").explain(texts[:1])
    passages = [each["text"] for each in found["sentences"]]
    assert (" ".join(passages), len(passages)) == (texts[0], -(-len(texts[0]) // 80))

    # Each text has a word of its own, and so a model that trained on it would know its label.
    texts = [f"w{index} x{index}" for index in range(1000)]
    labels = np.random.default_rng(0).choice(["a", "b"], len(texts)).tolist()
    toys.write_table(tmp_path / "a.csv", text=texts, label=labels)
    config = toys.task_config("classify", settings | {"data.score_on": "dev"})
    assert toys.run(config, tmp_path / "dev")["accuracy"] < 0.7
