"""An export gives the command's answers, with nothing but its requirements."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from lengthxfer import LengthTransferClassifier
from lengthxfer.cli import main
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
