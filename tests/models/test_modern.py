"""The modern layout and the residual conv-pool. Agreement with transformers is in `pretrained/`."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy.special import ndtr

from lengthxfer import models
from lengthxfer.methods.bert import initial_params
from lengthxfer.models.conv_pool import ResidualConvPool
from lengthxfer.ops.attention import attend_locally
from lengthxfer.pretrained import Pretrained
from tests import reference, toys

BERT = models.BertConfig(30, hidden_size=8, layers=3, heads=2, feed_forward_size=8)
MODERN = dataclasses.replace(BERT, architecture="modern", attention_window=4)
POOLED = {
    "modern": dataclasses.replace(MODERN, conv_pool_layers=2, conv_pool_after=1),
    "bert": dataclasses.replace(BERT, layers=1, conv_pool_layers=1, conv_pool_after=0),
}
IDS = np.random.default_rng(0).integers(5, 30, 21)


def pretraining_logits(config, params, rows, length=None):
    texts = models.batch_sequences(rows, length)
    texts = texts.replace(predict_at=np.tile([1, 2, 5], (len(rows), 1)))
    model = models.BertForPretraining(config, next_sentence=False)
    params = params or toys.random_params(model, texts)
    return params, jax.jit(model.apply)({"params": params}, texts).token_logits


@pytest.mark.parametrize(("length", "window"), [(5, 2), (7, 2), (12, 3), (13, 1)])
def test_local_attention_equals_its_definition(length, window):
    query, key, value = np.random.default_rng(0).standard_normal((3, 2, length, 2, 4), np.float32)
    mask, places = np.arange(length) < np.array([[length], [3]]), np.arange(length)
    is_seen = mask[:, None, None] & (abs(places[:, None] - places) <= window)
    scores = np.where(is_seen, np.einsum("binq,bknq->bnik", query, key) / 2, -1e9)
    weights = np.apply_along_axis(reference.softmax, -1, scores)
    wanted = np.einsum("bnik,bknq->binq", weights, value)
    attend = jax.jit(attend_locally, static_argnums=4)
    found = np.asarray(attend(query, key, value, mask, window))
    toys.assert_trees_close(found[mask], wanted[mask])
    some = attend(query[:, [2, 0]], key, value, mask, window, np.array([[2, 0]] * 2))
    toys.assert_trees_close(some, wanted[:, [2, 0]])


def test_local_attention_takes_memory_in_proportion_to_the_length():
    def scratch(length):
        heads, mask = np.zeros((1, length, 1, 2), np.float32), np.ones((1, length), bool)
        lowered = jax.jit(attend_locally, static_argnums=4).lower(heads, heads, heads, mask, 8)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert scratch(4096) < 5 * scratch(1024)


@pytest.mark.parametrize("pool", [1, 2, 3])
def test_a_residual_layer_equals_plain_numpy_whatever_the_padding_holds(pool):
    """Row n has n tokens."""
    states = np.random.default_rng(0).normal(size=(10, 9, 4)).astype(np.float32)
    layer, mask = ResidualConvPool(1, 3, pool), np.arange(9) < np.arange(10)[:, None]
    kernel, bias = np.random.default_rng(1).normal(size=(3, 4, 4)), np.arange(4.0)
    variables = {"params": {"conv_0": {"kernel": kernel, "bias": bias}}}
    outputs = jax.device_get(jax.jit(layer.apply)(variables, states, mask))

    for tokens, (pooled, kept, positions, unpooled) in enumerate(zip(*outputs, strict=True)):
        real = states[tokens, :tokens]
        normed = (real - real.mean(1, keepdims=True)) / np.sqrt(real.var(1, keepdims=True) + 1e-5)
        padded = np.pad(normed, ((1, 1), (0, 0)))
        convolved = sum(padded[i : i + tokens] @ kernel[i] for i in range(3)) + bias
        local = real + convolved * ndtr(convolved)
        starts = sorted({0, *range(1, tokens - 1, pool), tokens - 1}) if tokens else []
        groups = np.split(np.arange(tokens), starts[1:]) if tokens else []
        assert kept.tolist() == [index < len(groups) for index in range(len(kept))]
        toys.assert_trees_close(unpooled[:tokens], local, 1e-4)
        for index, group in enumerate(groups):
            toys.assert_trees_close(pooled[index], local[group].mean(axis=0), 1e-4)
            assert (positions[group] == index).all()


@pytest.mark.parametrize("name", POOLED)
def test_padding_and_batching_change_no_prediction(name):
    params, alone = pretraining_logits(POOLED[name], None, [IDS[:14]])
    _, together = pretraining_logits(POOLED[name], params, [IDS, IDS[:14], IDS[:0]], 40)
    assert np.isfinite(together).all()
    toys.assert_trees_close(together[1], alone[0], 1e-4)
    assert np.abs(alone[0, 0] - alone[0, 1]).max() > 0.01  # These two share a position.


@pytest.mark.parametrize("config", [BERT, MODERN], ids=["bert", "modern"])
def test_a_new_residual_layer_without_pooling_leaves_a_pretrained_model_as_it_was(config):
    config = dataclasses.replace(config, layers=2)
    params, wanted = pretraining_logits(config, None, [IDS])
    added = dataclasses.replace(config, conv_pool_layers=1, conv_pool_size=1, conv_pool_after=1)
    source = Pretrained(config, params, None, {})
    params = initial_params(models.BertForPretraining(added, False), source, jax.random.key(0))
    toys.assert_trees_close(pretraining_logits(added, params, [IDS])[1], wanted)

    model = models.BertForPretraining(added, False)
    texts = models.batch_sequences([IDS]).replace(predict_at=np.array([[3]]))
    gradients = jax.jit(jax.grad(lambda x: model.apply({"params": x}, texts).token_logits.std()))
    assert np.abs(gradients(params)["bert"]["conv_pool"]["conv_0"]["kernel"]).max() > 1e-4


def test_the_last_layer_alone_gives_the_states_of_a_whole_pass():
    bert, texts = models.Bert(MODERN), models.batch_sequences([IDS, IDS[:9]])
    variables, places = {"params": toys.random_params(bert, texts)}, np.array([[7, 2]] * 2)
    hidden, _ = jax.jit(bert.apply)(variables, texts)
    found = jax.jit(lambda: bert.apply(variables, places, texts, False, method="cls_and_states_at"))
    toys.assert_trees_close(found(), (hidden[:, 0], hidden[:, [7, 2]]))


def test_the_papers_layers_are_refused_in_another_layout():
    model = models.Bert(dataclasses.replace(MODERN, conv_pool_layers=1))
    with pytest.raises(ValueError, match="set conv_pool_after"):
        toys.count_params(model, models.batch_sequences([IDS]))


@pytest.mark.parametrize("chunk_length", [None, 100])
def test_word_dropout_masks_its_share_of_tokens_in_training_alone(chunk_length):
    config = dataclasses.replace(MODERN, layers=0)
    model = models.BertClassifier(config, 2, chunk_length, word_dropout=0.3, mask_id=4)
    texts = models.batch_sequences([[5] * 400] * 4)
    params = toys.random_params(model, texts)

    def is_masked(train):
        options = {"rngs": {"dropout": jax.random.key(0)}, "capture_intermediates": True}
        apply = jax.jit(functools.partial(model.apply, train=train, **options))
        _, state = apply({"params": params}, texts)
        vectors = np.asarray(state["intermediates"]["bert"]["tokens"]["__call__"][0])
        return np.all(vectors == params["bert"]["tokens"]["embedding"][4], axis=-1)

    assert not is_masked(train=False).any()
    masked = is_masked(train=True)
    assert masked.mean() == pytest.approx(0.3, abs=0.04)
    assert not masked[:, 0].any()
    assert len({row.tobytes() for row in masked}) == len(masked)
