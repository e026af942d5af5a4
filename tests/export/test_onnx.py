"""An export gives the command's answers, with nothing but its requirements."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from lengthxfer import LengthTransferClassifier, embed, pretrained
from lengthxfer.cli import main
from lengthxfer.export.onnx_folder import export_onnx
from lengthxfer.inference.classifier import Classifier
from lengthxfer.inference.networks import SequenceScorer
from lengthxfer.models import BertClassifier, BertConfig, batch_sequences
from lengthxfer.pretrained import frozen, stored
from lengthxfer.text.subwords import special_tokens
from lengthxfer.text.tokens import SequenceTokens
from lengthxfer.text.wordpiece import train_wordpiece
from tests import toys

pytest.importorskip("onnxruntime", reason="the dev extra has it")

PROBES = [
    *toys.raw_reviews(3, sentences=4, seed=3)[0],
    *("", "?", "🤔", "[SEP] <b>Awful</b> Dr. Who 好看。\r\n정말 훌륭하다", "\u0301", "plot " * 500),
    "The film was passable. " * 3000,
]
# Refuses to import what neither Python nor the requirements would bring.
BARE = """
import importlib.abc, json, runpy, sys
allowed = {*sys.stdlib_module_names, *sys.argv[2:], "text_runtime"}
class Bare(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in allowed and not name.startswith("_"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Bare())
print(json.dumps(runpy.run_path(sys.argv[1])["predict"](json.load(sys.stdin))))
"""


@pytest.mark.parametrize("kind", ["words", "vectors", "encoder", "multi-label", "ratings"])
def test_an_export_answers_as_the_command_does(kind, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = toys.ensemble("encoder" if kind == "multi-label" else kind, tmp_path)
    pool = toys.raw_reviews(100, sentences=3)[0]
    model.set_params(multi_label=kind == "multi-label", ordinal=kind == "ratings")
    model.config |= {"model.passage_length": 50} if kind == "vectors" else {}
    texts, labels = (
        toys.tagged(60) if model.multi_label else toys.raw_reviews(60, labels=(1, 2, 10))
    )
    model.fit(texts, labels, pool, target_labeled=(pool[:9], labels[:9])).save("model")
    Path("in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in PROBES))
    assert main(["predict", "model", "in.jsonl"]) == 0
    expected = list(map(json.loads, capfd.readouterr().out.splitlines()))

    assert main(["export", "model", "--format", "onnx", "--out", "out"]) == 0
    requirements = re.findall(r"(?m)^\w+", Path("out/requirements.txt").read_text())
    assert not {"jax", "lengthxfer"}.intersection(requirements)
    command = [sys.executable, "-I", "-c", BARE, "out/predict.py", *requirements]
    found = json.loads(subprocess.check_output(command, input=json.dumps(PROBES), text=True))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    assert jax.tree.leaves(found) == pytest.approx(jax.tree.leaves(expected), abs=1e-4)

    with pytest.raises(ValueError, match="holds an export already"):
        model.export("out")
    model.export("out", overwrite=True)  # Also once Python has left its caches there.
    with pytest.raises(ValueError, match="is not just an export"):
        model.export("model", overwrite=True)


def test_a_network_is_refused_by_name(tmp_path):
    config = toys.OWN_SETTINGS | {"model.name": "cnn"}
    model = LengthTransferClassifier(config=config).fit(*toys.raw_reviews(90))
    with pytest.raises(ValueError, match=r"^cnn can't be exported to ONNX"):
        model.export(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def exported(out, function):
    script = BARE.replace(
        '["predict"](json.load(sys.stdin))', f'["{function}"](json.load(sys.stdin))'
    )
    script = script.replace(
        "json.dumps(", "(lambda x: json.dumps(x, default=lambda a: a.tolist()))("
    )
    requirements = re.findall(r"(?m)^\w+", (out / "requirements.txt").read_text())
    command = [sys.executable, "-I", "-c", script, out / "predict.py", *requirements]
    return json.loads(subprocess.check_output(command, input=json.dumps(LENGTHS), text=True))


LENGTHS = [
    " ".join(["film", "plot", "awful"][i % 3] for i in range(n)) for n in (*range(9), 37, 400)
]
LAYOUTS = {
    "paper": {"conv_pool_layers": 2, "conv_pool_width": 3},
    "residual": {"conv_pool_layers": 2, "conv_pool_after": 1, "conv_pool_width": 4},
    "mpnet": {
        "relative_buckets": 8,
        "conv_pool_layers": 1,
        "conv_pool_after": 0,
        "conv_pool_size": 3,
    },
    "modern": {
        "architecture": "modern",
        "attention_window": 4,
        "conv_pool_layers": 1,
        "conv_pool_after": 1,
    },
}


@pytest.mark.parametrize(
    ("layout", "head"),
    [
        ("paper", {}),
        ("residual", {"chunk_length": 16}),
        ("mpnet", {"mean_pooling": True}),
        ("modern", {}),
    ],
)
def test_a_bert_with_conv_pool_layers_answers_alike_at_any_length(
    layout, head, tmp_path, monkeypatch
):
    monkeypatch.setattr(frozen, "has_fast_bfloat16", lambda: False)
    tokenizer = train_wordpiece(LENGTHS, 40)
    config = BertConfig(tokenizer.get_vocab_size(), 8, 3, 2, 8, max_positions=40, **LAYOUTS[layout])
    module, special = BertClassifier(config, 3, **head), special_tokens(tokenizer)
    params = toys.random_params(module, batch_sequences([[1]]))
    tokens = SequenceTokens(tokenizer, 40, (special.cls,), (special.sep,), head.get("chunk_length"))
    about = {"config": {"model": {"name": "bert"}}}
    model = Classifier(SequenceScorer(module, params, tokens), list("abc"), [1 / 3] * 3, about)
    export_onnx(model, tmp_path / "classifier", overwrite=False)
    found = [
        list(x["probabilities"].values()) for x in exported(tmp_path / "classifier", "predict")
    ]
    np.testing.assert_allclose(found, model.probabilities(LENGTHS), atol=1e-4)

    tokenizer.save(str(tmp_path / "tokenizer.json"))
    stored.write(tmp_path, config, {"bert": params["bert"]}, 40)
    export_onnx(pretrained.load(str(tmp_path)), tmp_path / "encoder", overwrite=False)
    np.testing.assert_allclose(
        exported(tmp_path / "encoder", "embed"), embed(tmp_path, LENGTHS), atol=1e-4
    )
