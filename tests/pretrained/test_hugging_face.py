import json
import subprocess
import sys
from importlib.util import find_spec

import jax
import numpy as np
import pytest
import safetensors.numpy

from lengthxfer import models, pretrained
from lengthxfer.errors import UserError
from lengthxfer.text.wordpiece import train_wordpiece

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs the parity extra")


def save(folder, family="Bert", head="ForPreTraining"):
    import torch  # Slow, so only the worker that runs these tests imports it.
    import transformers

    names = {"hidden_dim": 20} if family == "DistilBert" else {}
    config = getattr(transformers, f"{family}Config")(
        **names,
        vocab_size=50,
        hidden_size=12,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=20,
        max_position_embeddings=142 if family == "MPNet" else 14,
        type_vocab_size=2 if family == "Bert" else 1,
        layer_norm_eps=1e-12 if names else 1e-3,
    )
    torch.manual_seed(0)
    model = getattr(transformers, family + head)(config).eval()
    for weights in model.parameters():  # Fresh biases and norms would hide a mix-up.
        torch.nn.init.normal_(weights, std=0.5)
    model.save_pretrained(folder)
    train_wordpiece(["a b c"], 20).save(str(folder / "tokenizer.json"))
    return model.base_model


def edit_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file(change(safetensors.numpy.load(path.read_bytes())), path)


@pytest.mark.parametrize(
    ("family", "head"),
    [("Bert", "ForPreTraining"), ("Roberta", "Model"), ("XLMRoberta", "ForMaskedLM")],
)
def test_hidden_states_match_transformers(tmp_path, family, head):
    import torch

    theirs, ours = save(tmp_path, family, head), pretrained.load(str(tmp_path))
    texts = models.batch_sequences([np.arange(5, 17), [9, 8, 7]])
    texts = texts.replace(type_ids=(texts.ids > 10) * int(family == "Bert"))
    hidden, _ = jax.jit(models.Bert(ours.config).apply)({"params": ours.params["bert"]}, texts)
    inputs = map(torch.tensor, (texts.ids, texts.mask, texts.type_ids))
    names = ["input_ids", "attention_mask", "token_type_ids"]
    wanted = theirs(**{name: x.long() for name, x in zip(names, inputs, strict=True)})
    states = wanted.last_hidden_state.detach().numpy()
    np.testing.assert_allclose(hidden[texts.mask], states[texts.mask], atol=1e-4)
    if head != "ForMaskedLM":
        pooled = np.tanh(
            hidden[:, 0] @ ours.params["pooler"]["kernel"] + ours.params["pooler"]["bias"]
        )
        np.testing.assert_allclose(pooled, wanted.pooler_output.detach(), atol=1e-4)


@pytest.mark.parametrize(("family", "length"), [("DistilBert", 14), ("MPNet", 140)])
def test_encoders_without_token_types_match_transformers(tmp_path, family, length):
    import torch

    theirs, ours = save(tmp_path, family, "ForMaskedLM"), pretrained.load(str(tmp_path))
    texts = models.batch_sequences([5 + np.arange(length) % 40, [9, 8, 7]])
    hidden, _ = jax.jit(models.Bert(ours.config).apply)({"params": ours.params["bert"]}, texts)
    wanted = theirs(*(torch.tensor(x).long() for x in (texts.ids, texts.mask))).last_hidden_state
    np.testing.assert_allclose(hidden[texts.mask], wanted.detach().numpy()[texts.mask], atol=1e-4)
    assert "token_bias" in ours.params


@pytest.mark.parametrize("length", [9, 30])
def test_modernbert_matches_transformers(tmp_path, length):
    import torch
    import transformers

    sizes = {"vocab_size": 50, "hidden_size": 12, "intermediate_size": 20}
    layers = {"num_hidden_layers": 4, "num_attention_heads": 3, "local_attention": 6}
    ids = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    theirs = transformers.ModernBertForMaskedLM(
        transformers.ModernBertConfig(**sizes, **layers, **ids)
    ).eval()
    torch.manual_seed(0)
    for weights in theirs.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    theirs.save_pretrained(tmp_path)
    train_wordpiece(["a b c"], 20).save(str(tmp_path / "tokenizer.json"))

    ours = pretrained.load(str(tmp_path))
    texts = models.batch_sequences([np.arange(5, 5 + length), [9, 8, 7]])
    texts = texts.replace(predict_at=np.indices(texts.ids.shape)[1])
    model = models.BertForPretraining(ours.config, next_sentence=False)
    logits = jax.jit(model.apply)({"params": ours.params}, texts).token_logits
    wanted = theirs(*(torch.tensor(x).long() for x in (texts.ids, texts.mask))).logits.detach()
    np.testing.assert_allclose(logits[texts.mask], wanted.numpy()[texts.mask], atol=1e-4)


def test_old_names_load_and_pytorch_is_not_needed(tmp_path):
    save(tmp_path)

    def old(key):
        return key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    edit_weights(tmp_path, lambda weights: {old(key): x for key, x in weights.items()})
    code = (
        "import sys, lengthxfer.pretrained as p; p.load(sys.argv[1]); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "False\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {k: x for k, x in w.items() if "1.output.dense.bias" not in k}, "lacks weights"),
        (lambda w: {k: x for k, x in w.items() if "pooler.dense.bias" not in k}, "lacks weights"),
        (lambda w: w | {"bert.encoder.layer.2.output.dense.bias": np.ones(1)}, "unexpected"),
        (lambda w: w | {"bert.pooler.dense.bias": np.ones(1)}, "wrongly shaped"),
        (
            lambda w: w | {k: np.tile(x, (2, 1)) for k, x in w.items() if "position_emb" in k},
            "wrongly shaped",
        ),
    ],
)
def test_missing_or_unexpected_weights_are_an_error(tmp_path, change, message):
    save(tmp_path)
    edit_weights(tmp_path, change)
    with pytest.raises(UserError, match=message):
        pretrained.load(str(tmp_path))


@pytest.mark.parametrize("change", [{"model_type": "albert"}, {"hidden_act": "relu"}])
def test_other_architectures_are_refused(tmp_path, change):
    save(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=next(iter(change))):
        pretrained.load(str(tmp_path))
