import numpy as np

import lengthxfer
from lengthxfer import cli, main, pretrained
from lengthxfer.methods.bert import load_pretrained
from tests import toys


def test_healing_brings_the_vectors_back_and_leaves_an_ordinary_encoder(tmp_path, capsys):
    corpus = toys.write_corpus(tmp_path / "corpus")
    words = (corpus / "b.txt").read_text().split()
    original = toys.write_bert(tmp_path / "original", words, positions=32)
    texts = [" ".join(words[start : start + 13]) for start in range(0, 400, 10)]

    def lost(steps, rate):
        settings = {"model.pretrained": original, "data.name": corpus, "data.length": 16}
        settings |= {"train.steps": steps, "train.learning_rate": rate, "data.held_out_rows": 24}
        workdir = tmp_path / str(steps)
        assert main.main([*toys.flags(settings, "shorten", {}), f"--workdir={workdir}"]) == 0
        before, after = (lengthxfer.embed(name, texts) for name in (original, workdir))
        return ((after - before) ** 2).sum(axis=1).mean() / before.var(axis=0).sum()

    assert lost(150, 0.01) < lost(1, 1e-9) / 2
    assert "variance that is lost" in capsys.readouterr().out
    assert "conv_pool" in load_pretrained(str(tmp_path / "150/checkpoints/150")).params["bert"]
    before, after = (pretrained.load(str(x)).params["bert"] for x in (original, tmp_path / "150"))
    np.testing.assert_array_equal(*(x["layer_0"]["key"]["kernel"] for x in (before, after)))
    assert (
        cli.main(["export", str(tmp_path / "150"), "--format=onnx", f"--out={tmp_path}/out"]) == 0
    )
