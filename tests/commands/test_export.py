import dataclasses
from importlib.util import find_spec

import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer import cli, migrations, models, pretrained
from lengthxfer.config import default_config
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.pretrained import stored
from lengthxfer.storage import write_record
from lengthxfer.text.subwords import token_ids
from lengthxfer.text.wordpiece import train_wordpiece
from tests import toys

needs_transformers = pytest.mark.skipif(not find_spec("transformers"), reason="needs parity extra")
TEXTS, LABELS = toys.raw_reviews(40, sentences=2)
TRIED = ["The  cafe\N{COMBINING ACUTE ACCENT}\nand the plot. " * 3, "Awful 훌륭하다!"]


def write_pretrained(folder, **layout):
    """With large random weights everywhere, since fresh biases and norms would hide a mix-up."""
    tokenizer = train_wordpiece(TEXTS, 80)
    config = models.BertConfig(tokenizer.get_vocab_size(), 8, 3, 2, 12, 64, attention_window=3)
    config, text = dataclasses.replace(config, **layout), models.batch_sequences([[1]])
    model = models.BertForPretraining(config)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    stored.write(folder, config, toys.random_params(model, text.replace(predict_at=text.ids)), 64)
    record = RunRecord.of(default_config("pretrain").to_dict())
    write_record(folder / "results.json", migrations.RUN, dataclasses.asdict(record))
    return folder


def export(source, out, *flags):
    return cli.main(["export", str(source), "--format", "huggingface", "--out", str(out), *flags])


def their_outputs(loader, folder):
    import transformers  # Slow, so only the worker that runs these tests imports it.

    model, found = getattr(transformers, loader).from_pretrained(folder, output_loading_info=True)
    assert not found["missing_keys"]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        TRIED, padding=True, return_tensors="pt"
    )
    return model.config, inputs, model(**inputs).logits.detach().numpy()


@needs_transformers
@pytest.mark.parametrize("architecture", ["bert", "modern"])
def test_transformers_predicts_the_masked_tokens_of_an_export_as_we_do(architecture, tmp_path):
    source = write_pretrained(tmp_path / "run", architecture=architecture)
    assert export(source, tmp_path / "out") == 0
    _, inputs, theirs = their_outputs("AutoModelForMaskedLM", tmp_path / "out")

    ours = pretrained.load(str(source))
    texts = models.batch_sequences([[2, *ids, 3] for ids in token_ids(ours.tokenizer, TRIED)])
    np.testing.assert_array_equal(inputs["input_ids"], texts.ids)
    texts = texts.replace(predict_at=np.indices(texts.ids.shape)[1])
    outputs = jax.jit(models.BertForPretraining(ours.config).apply)({"params": ours.params}, texts)
    np.testing.assert_allclose(outputs.token_logits[texts.mask], theirs[texts.mask], atol=1e-4)

    back = pretrained.load(str(tmp_path / "out")).params
    assert {"bert", "token_transform", "token_norm", "token_bias"} <= back.keys()
    toys.assert_trees_close(back, {name: ours.params[name] for name in back}, tolerance=0)


@needs_transformers
@pytest.mark.parametrize("architecture", ["bert", "modern"])
def test_transformers_classifies_as_the_exported_run_does(architecture, tmp_path):
    settings = {
        "data.name": toys.write_table(tmp_path / "a.csv", text=TEXTS, label=LABELS),
        "data.max_length": 64,
        "model.name": "bert",
        "model.pretrained": str(write_pretrained(tmp_path / "source", architecture=architecture)),
        "train.steps": 1,
    }
    toys.run(toys.task_config("classify", settings), tmp_path / "run")
    with toys.on_devices(1):
        assert export(tmp_path / "run", tmp_path / "out") == 0
    config, _, logits = their_outputs("AutoModelForSequenceClassification", tmp_path / "out")
    ours = lengthxfer.load(tmp_path / "run/model")
    assert list(config.id2label.values()) == ours.classes_.tolist()
    np.testing.assert_allclose(ours.predict_proba(TRIED), jax.nn.softmax(logits), atol=1e-4)
    assert np.ptp(logits[0] - logits[1]) > 0.01

    assert export(tmp_path / "run/model", tmp_path / "again") == 0
    for path in (tmp_path / "out").iterdir():
        assert path.read_bytes() == (tmp_path / "again" / path.name).read_bytes()

    toys.run(toys.task_config("classify", settings | {"train.steps": 2}), tmp_path / "run")
    with toys.on_devices(1):
        assert export(tmp_path / "run", tmp_path / "extended") == 0
    assert lengthxfer.load(tmp_path / "run/model").about_["config"]["train"]["steps"] == 2


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ({"conv_pool_layers": 1}, "conv-pool layers"),
        ({"architecture": "modern", "conv_pool_layers": 1, "conv_pool_after": 0}, "conv-pool"),
        ({"positions": "rotary"}, "mixes BERT's layout"),
        ({"architecture": "modern", "norm": "post"}, "mixes BERT's layout"),
    ],
)
def test_a_model_that_transformers_lacks_is_refused(layout, reason, tmp_path, capsys):
    assert export(write_pretrained(tmp_path / "run", **layout), tmp_path / "out") == 1
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_an_earlier_export_is_replaced_and_only_on_request(tmp_path, capsys):
    source, out = write_pretrained(tmp_path / "run"), tmp_path / "out"
    assert export(source, out) == 0
    assert export(source, out) == 1
    assert export(source, out, "--overwrite") == 0
    (out / "README.md").write_text("My model card")
    assert export(source, out, "--overwrite") == export(source, source, "--overwrite") == 1
    assert export(tmp_path / "nothing", tmp_path / "new") == 1
    assert len(capsys.readouterr().err.splitlines()) == 4
    assert (out / "README.md").exists()
