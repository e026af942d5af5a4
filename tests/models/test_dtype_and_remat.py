"""Every model follows `train.dtype` and `train.remat`."""

import re
from unittest import mock

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from lengthxfer import models
from lengthxfer.fitting.fit import build_method
from lengthxfer.methods import backbones
from lengthxfer.pretrained import frozen
from tests import toys

WORDS = {"model.vectors": "random", "model.embedding_size": 4, "model.lstm_size": 4}
WORD_MODELS = ["conv_pool_cnn", "lstm", "encoder_lstm"]
DOCUMENT_MODELS = ["letranets", "bagged_cnn", "cnn", "cnnx2", "milnet"]
DOCUMENTS = [[[1, 2, 3] * 9, [4, 5]], [[6] * 20]]
SPLITS = toys.splits([f"word{x} " * 9 for x in "abcdefghij" * 2], np.arange(20) % 2)
BFLOAT16, REMAT = {"train.dtype": "bfloat16"}, {"train.remat": True}


@pytest.fixture(scope="module")
def on_bert(tmp_path_factory):
    toys.write_bert(folder := tmp_path_factory.mktemp("backbone") / "bert")
    return {"model.pretrained": str(folder), "model.tuned_layers": 1}


@pytest.fixture
def loss_of(on_bert):
    """Returns a loss of the model that a config builds, and weights for it."""

    def build(name, settings):
        if name in WORD_MODELS:
            config = toys.task_config("classify", WORDS | {"model.name": name} | settings)
            model, inputs = (
                build_method(config, SPLITS).model,
                models.batch_sequences([[1, 2] * 20]),
            )
        elif name == "tuned":
            model = toys.method({"model.name": "bagged_cnn"} | on_bert | settings).model
            vectors = np.random.default_rng(0).normal(size=(7, model.encoder.config.hidden_size))
            inputs = models.batch_documents(DOCUMENTS, vectors.astype(np.float32))
        elif name == "packed":
            model = toys.method(settings).model
            inputs = toys.first_shard(toys.large_batcher("packed").documents(DOCUMENTS))
        else:
            model = toys.method({"model.name": name} | settings).model
            model = model.clone(gru_size=2) if name == "milnet" else model
            inputs = models.batch_documents(DOCUMENTS).replace(features=np.ones((2, 3), np.float32))

        def loss(params):
            rngs = {"dropout": jax.random.key(0)}
            outputs = model.apply({"params": params}, inputs, train=True, rngs=rngs)
            assert {each.dtype.name for each in jax.tree.leaves(outputs)} == {"float32"}
            return outputs.logits[:, 1].sum()

        return loss, toys.random_params(model, inputs)

    return build


@pytest.mark.parametrize("name", [*DOCUMENT_MODELS, *WORD_MODELS, "tuned", "packed"])
def test_under_bfloat16_no_product_has_a_float32_operand(name, loss_of):
    loss, params = loss_of(name, BFLOAT16)
    lowered = jax.jit(jax.grad(loss)).trace(params).lower(lowering_platforms=("tpu",))
    operands = re.findall(
        r"stablehlo\.(?:dot_general|convolution).* : \((.*)\) ->", lowered.as_text()
    )
    assert operands
    assert not [each for each in operands if "f32" in each]


@pytest.mark.parametrize("name", ["milnet", "conv_pool_cnn", "lstm", "tuned"])
def test_remat_keeps_less_for_the_same_gradients_and_bfloat16_stays_near(name, loss_of):
    def gradients_and_kept(settings):
        loss, params = loss_of(name, settings)
        kept = []

        def gradients(params):
            _, backward = jax.vjp(loss, params)
            kept.extend(each.size * each.dtype.itemsize for each in jax.tree.leaves(backward))
            return backward(np.float32(1))

        flat, _ = ravel_pytree(jax.device_get(jax.jit(gradients)(params)))
        return flat, sum(kept)

    (plain, kept), (recomputed, fewer) = gradients_and_kept({}), gradients_and_kept(REMAT)
    toys.assert_trees_close(recomputed, plain)
    assert fewer < 0.9 * kept
    rounded, _ = gradients_and_kept(BFLOAT16 | REMAT)
    assert 0 < np.linalg.norm(rounded - plain) < 0.1 * np.linalg.norm(plain)


def test_frozen_layers_follow_the_dtype_and_keep_their_features_apart(on_bert):
    def features(settings):
        backbone = backbones.open_backbone(toys.config(on_bert | settings), SPLITS)
        return backbone.encode([["one two"]])[1]

    plain, rounded = features({}), features(BFLOAT16)
    assert rounded.dtype == np.float32
    assert 0 < np.abs(rounded - plain).max() < 0.1 * np.abs(plain).max()


def test_a_feature_cache_is_per_platform_and_the_cpus_keeps_its_key(on_bert):
    def key(platform):
        with (
            mock.patch("jax.default_backend", return_value=platform),
            mock.patch.object(backbones, "FeatureCache") as cache,
        ):
            backbones.open_backbone(toys.config(on_bert), SPLITS)
        return cache.call_args.args[0][1:]

    assert key("cpu") == [2, False]
    assert key("cpu") != key("gpu") != key("tpu") != key("cpu")


@pytest.mark.parametrize(("chosen", "used"), [(None, "highest"), ("bfloat16", "bfloat16")])
def test_frozen_layers_multiply_in_true_float32_unless_told_otherwise(chosen, used, monkeypatch):
    def apply_layer(params, hidden, mask):
        seen.append(jax.config.jax_default_matmul_precision)
        return hidden

    def embed(params, texts):
        return np.zeros((*texts.ids.shape, 2)), texts.mask

    seen, params = [], {"tokens": {"embedding": np.zeros((9, 2))}, "layer_0": None}
    monkeypatch.setattr(frozen, "_compiled", lambda config, layers: (embed, apply_layer))
    with jax.default_matmul_precision(chosen):
        frozen.FrozenBert(models.BertConfig(9, 2, 1), 1, 2, pooled=True).read(params, [[[5]]])
    assert seen == [used]
