import re
import shutil

import fsspec
import jax
import numpy as np
import pytest
from etils.epath import backend

from lengthxfer import pretrained
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import build_method
from lengthxfer.flags import load_config
from lengthxfer.methods import bert
from lengthxfer.models import Bert, BertForPretraining, batch_sequences
from lengthxfer.tasks import classify, report
from lengthxfer.tasks.corpus import CorpusTokens
from lengthxfer.training import checkpoints, loop
from tests import toys


def run(folder, corpus, settings=()):
    settings = toys.PRETRAINING_SETTINGS | {"data.name": str(corpus)} | dict(settings)
    return toys.run(toys.task_config("pretrain", settings), folder)


def fine_tune(folder, settings):
    base = {"model.name": "bert", "data.max_length": 24, "train.steps": 2}
    return toys.run(toys.task_config("classify", base | settings), folder)


def word_order_loss(folder, shuffle):
    """The loss on one masked word in each row. A bag of words would survive shuffling."""
    model, random = pretrained.load(str(folder)), np.random.default_rng(0)
    text = (folder.parent / "corpus/b.txt").read_text()
    stream = np.array(model.tokenizer.encode(text, add_special_tokens=False).ids)
    rows = stream[: 64 * 14].reshape(64, 14)
    hidden, others = rows[:, 7].copy(), np.delete(rows, 7, axis=1)
    others = random.permuted(others, axis=1) if shuffle else others
    rows = np.insert(others, [0, 7, 13], [2, 4, 3], axis=1)  # [CLS], [MASK] and [SEP].
    inputs = batch_sequences(rows).replace(predict_at=np.full((64, 1), 8))
    outputs = jax.jit(BertForPretraining(model.config, next_sentence=False).apply)(
        {"params": model.params}, inputs
    )
    return -jax.nn.log_softmax(outputs.token_logits[:, 0])[np.arange(64), hidden].mean()


@pytest.mark.parametrize("layers", [pytest.param(0, marks=pytest.mark.release), 1])
def test_pretraining_learns_from_context_and_fine_tuning_starts_from_it(toy_data, tmp_path, layers):
    # The convolution shows a token its neighbours at once.
    steps, rate = (200, 0.01) if layers else (800, 0.005)
    quick = {"train.steps": steps, "train.batch_size": 16, "train.learning_rate": rate}
    folder, corpus = tmp_path / "pretrained", toys.write_corpus(tmp_path / "corpus")
    settings = quick | {"model.conv_pool_layers": layers, "model.dropout": 0.0}
    results = run(folder, corpus, settings | {"data.held_out_rows": 256})
    assert results["mlm_loss_at_mask"] < results["unigram_loss_at_mask"] - 0.2
    in_order, shuffled = (word_order_loss(folder, shuffle) for shuffle in (False, True))
    assert in_order < shuffled - 0.5
    assert f"{results['unigram_loss']:.3f}" in report.summarise(results)
    assert results["tokens"] == quick["train.steps"] * 16 * 16

    toys.write_imdb(toy_data)
    started_from, train = [], loop.train
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "train", lambda t, r: started_from.append(r.params) or train(t, r))
        tuned = fine_tune(tmp_path / "tuned", {"model.pretrained": str(folder)})
    source = pretrained.load(str(folder))
    for part in "bert", "pooler":
        toys.assert_trees_close(started_from[0][part], source.params[part], tolerance=0)
    assert ("conv_pool" in source.params["bert"]) == bool(layers)
    assert source.trained_length == 32
    assert tuned["initialised_from"] == str(folder)
    assert tuned["truncation"]["scored"]["texts_cut"] > 0

    with pytest.raises(UserError, match=r"model\.layers=3 contradicts"):
        fine_tune(tmp_path / "other", {"model.pretrained": str(folder), "model.layers": 3})
    (folder / "pretrained.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="damaged"):
        pretrained.load(str(folder))
    (folder / "pretrained.json").unlink()
    with pytest.raises(UserError, match="no finished pretraining"):
        pretrained.load(str(folder))

    (folder / "results.json").unlink()
    tokenizer = folder / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace("seven", "neves"))
    with pytest.raises(UserError, match=r"another tokenizer\.json"):
        run(folder, corpus, settings | {"data.held_out_rows": 256})


def test_settings_without_effect_get_a_warning(caplog):
    settings = {"model.name": "bert", "data.max_length": 24, "train.l2": 1.0}
    config = toys.task_config("classify", settings | {"model.conv_pool_size": 3})
    build_method(config, toys.splits(["a b", "b c"] * 3, [0, 1] * 3))
    for words in "not use model.conv_pool_size, train.l2", "random weights":
        assert words in caplog.text


def test_a_workdir_may_lie_in_a_bucket(tmp_path, monkeypatch):
    """A file system in memory stands in for the bucket, and a folder for Orbax's part of it."""

    class Bucket(fsspec.get_filesystem_class("memory")):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("gs://"))

    given = []

    def local_checkpoints(folder, keep):
        given.append(str(folder))
        return checkpoints.Checkpoints(tmp_path / "checkpoints", keep)

    monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda *_: Bucket())
    monkeypatch.setattr(loop, "Checkpoints", local_checkpoints)
    monkeypatch.chdir(tmp_path)
    corpus = toys.write_corpus(tmp_path / "corpus")
    results = run("gs://bucket/run", corpus, {"train.long_share": 0.0})
    assert given == ["gs://bucket/run/checkpoints"]
    assert {path.name for path in tmp_path.iterdir()} == {"corpus", "checkpoints"}
    assert len(Bucket().cat("gs://bucket/run/metrics.jsonl").splitlines()) == results["steps"] == 10
    assert Bucket().glob("gs://bucket/run/events.out.tfevents.*")
    assert pretrained.load("gs://bucket/run").config.hidden_size == 16
    shutil.rmtree(tmp_path / "checkpoints")
    assert run("gs://bucket/run", corpus, {"train.long_share": 0.0}) == results
    with pytest.raises(UserError, match="different config"):
        run("gs://bucket/run", corpus)


def modern_config(settings):
    config = load_config("pretrain_modern")
    config.update_from_flattened_dict(toys.PRETRAINING_SETTINGS | settings)
    return config


def test_the_modern_recipe_learns_word_order_and_serves_both_tasks(toy_data, tmp_path):
    folder, corpus = tmp_path / "pretrained", toys.write_corpus(tmp_path / "corpus")
    quick = {"train.steps": 100, "train.batch_size": 16, "train.learning_rate": 0.02}
    results = toys.run(modern_config(quick | {"data.name": str(corpus)}), folder)
    assert results["mlm_loss_at_mask"] < results["unigram_loss_at_mask"] - 1
    assert word_order_loss(folder, shuffle=False) < word_order_loss(folder, shuffle=True) - 1
    assert "Next-sentence" not in report.summarise(results)

    toys.write_imdb(toy_data)
    source = {"model.pretrained": str(folder)}
    assert fine_tune(tmp_path / "tuned", source)["steps"] == 2
    for name, value in ("norm", "post"), ("conv_pool_after", 1):
        with pytest.raises(UserError, match=f"{name}={value} contradicts"):
            fine_tune(tmp_path / "other", source | {f"model.{name}": value})

    for name in "pretrain_modern", "pretrain_modern_tiny":  # Their sizes give way.
        config = load_config(name)
        config.model.pretrained = str(folder)
        assert (
            bert.architecture(config, bert.load_source(config)).hidden_size
            == (toys.PRETRAINING_SETTINGS["model.hidden_size"])
        )

    frozen = toys.method(source).scorer({}).frozen
    loaded, ids = pretrained.load(str(folder)), [7, 9, 8, 11, 6]
    _, rows = frozen.read(loaded.params["bert"], [[np.array(ids) + 1]])
    texts = batch_sequences([[2, *ids, 3]])
    hidden, _ = jax.jit(Bert(loaded.config).apply)({"params": loaded.params["bert"]}, texts)
    toys.assert_trees_close(rows[1], hidden[0].mean(axis=0))
    with pytest.raises(UserError, match="tuned_layers needs BERT's own layout"):
        toys.method(source | {"model.tuned_layers": 1})


def test_pretraining_on_a_tasks_texts_reads_no_test_text(tmp_path):
    texts = [f"text number q{index}q of the file{' too' * (index % 2)}" for index in range(100)]
    file = toys.write_table(tmp_path / "a.csv", text=texts, label=["a"] * 50 + ["b"] * 50)
    config = modern_config({"data.name": f"task:{file}", "train.steps": 1})
    config.model.vocabulary_size = 400
    tokenizer, _, streams = CorpusTokens(config, None, tmp_path / "none").load()
    read = " ".join(tokenizer.decode(x.take(np.arange(x.length)).tolist()) for x in streams)
    scored = classify.load_data(toys.task_config("classify", {"data.name": file})).scored.texts
    assert [text not in read for text in texts] == [text in scored for text in texts]
    is_second_class = [int(x) >= 50 for x in re.findall(r"q(\d+)q", read)]
    assert np.count_nonzero(np.diff(is_second_class)) > 20  # The order tells nothing of labels.

    toys.run(config, tmp_path / "run")
    settings = {"data.name": f"{tmp_path}/./a.csv", "model.pretrained": str(tmp_path / "run")}
    assert fine_tune(tmp_path / "same split", settings | {"data.min_words": 2})["steps"] == 2
    with pytest.raises(UserError, match=r"pretrained on \d+ of this run's test texts"):
        fine_tune(tmp_path / "other split", settings | {"data.min_words": 7})
