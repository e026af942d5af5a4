import functools

import jax
import numpy as np
import pytest
from hypothesis import example, given, strategies

from lengthxfer import models
from lengthxfer.models.sequence_classifiers import BackwardLSTM
from tests import toys

TINY_BERT = {"hidden_size": 8, "layers": 1, "heads": 2, "feed_forward_size": 8}


def paper_models(embedding, classes, max_length=950):
    conv_pool = models.ConvPool(layers=2)
    return {
        "cnn": models.ConvPoolCNN(embedding, conv_pool, classes, max_length),
        "lstm": models.LSTMClassifier(embedding, classes),
        "encoder_lstm": models.LSTMClassifier(embedding, classes, conv_pool),
    }


def test_the_small_models_have_the_papers_parameter_counts():
    counts = {}
    for name, model in paper_models(models.Embedding(7, 100), 2).items():
        sizes = toys.count_params(model, models.batch_sequences([[1]]))
        counts[name] = sum(sizes.values()) - sizes["embedding"]
    assert counts == {"cnn": 123_601, "lstm": 117_377, "encoder_lstm": 217_577}


def test_512_tokens_become_254():
    encoder, inputs = models.ConvPool(), np.zeros((1, 512, 100), np.float32)
    (outputs, mask), _ = jax.eval_shape(encoder.init_with_output, jax.random.key(0), inputs)
    assert (outputs.shape, mask.shape) == ((1, 254, 100), (1, 254))


@pytest.mark.parametrize(("layers", "width", "pool"), [(1, 5, 2), (2, 3, 3), (3, 2, 1)])
def test_conv_pool_equals_plain_numpy_on_each_unpadded_text(layers, width, pool):
    encoder, lengths = models.ConvPool(layers, width, pool), np.array([31, 30, 17, 6, 3, 1, 0])
    inputs = np.random.default_rng(0).normal(size=(7, 31, 4)).astype(np.float32)
    mask = np.arange(31) < lengths[:, None]
    params = toys.random_params(encoder, inputs)
    spoilt = np.where(mask[..., None], inputs, np.nan)
    outputs, new_mask = jax.jit(encoder.apply)({"params": params}, spoilt, mask)
    for row, length in enumerate(lengths[:-1]):
        text = inputs[row, :length]
        for layer in params.values():
            text = np.pad(text, ((0, max(0, width + pool - 1 - len(text))), (0, 0)))
            windows = [text[i : i + width] for i in range(len(text) - width + 1)]
            scores = np.einsum("iwe,wef->if", windows, layer["kernel"]) + layer["bias"]
            text = scores[: len(scores) // pool * pool].reshape(-1, pool, 4).max(axis=1).clip(0)
        assert new_mask[row].sum() == len(text) == encoder.output_length(length)
        np.testing.assert_allclose(outputs[row, : len(text)], text, atol=1e-5)
    assert not new_mask[-1].any()
    assert not outputs[~new_mask].any()


@given(*[strategies.integers(1, 4)] * 3, strategies.integers(1, 600))
def test_the_longest_input_is_the_last_that_fits(layers, width, pool, positions):
    encoder = models.ConvPool(layers, width, pool)
    longest = encoder.longest_input(positions)
    assert encoder.output_length(longest) == positions == encoder.output_length(longest + 1) - 1


def test_the_lstm_reads_backwards_and_skips_padding():
    inputs = np.random.default_rng(0).normal(size=(1, 7, 3)).astype(np.float32)
    mask = np.arange(7)[None] < 5
    state, variables = jax.jit(BackwardLSTM(4).init_with_output)(jax.random.key(0), inputs, mask)
    params, hidden, cell = jax.device_get(variables["params"]), np.zeros(4), np.zeros(4)
    for vector in inputs[0, 4::-1]:
        gates = vector @ params["inputs"]["kernel"] + params["inputs"]["bias"]
        i, f, g, o = np.split(gates + hidden @ params["recurrent"], 4)
        cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        hidden = np.tanh(cell) / (1 + np.exp(-o))
    np.testing.assert_allclose(state[0], hidden, atol=1e-6)


@pytest.mark.parametrize("name", ["cnn", "encoder_lstm"])
def test_word_dropout_blanks_whole_words_in_training_alone(name):
    model = paper_models(models.Embedding(toys.NUM_TOKENS, 4), 2, 500)[name].clone(word_dropout=0.3)
    texts = models.batch_sequences([[5] * 400])
    params = toys.random_params(model, texts)

    def share_blank(texts, train):
        options = {"rngs": {"dropout": jax.random.key(0)}, "capture_intermediates": True}
        _, state = jax.jit(functools.partial(model.apply, train=train, **options))(
            {"params": params}, texts
        )
        vectors = np.asarray(state["intermediates"]["embedding"]["__call__"][0][0, :400])
        is_blank = ~vectors.any(axis=1)
        assert (vectors[~is_blank] == params["embedding"]["table"][5]).all()
        return is_blank.mean()

    assert share_blank(texts, train=False) == 0
    padded = models.batch_sequences([[5] * 400], 500)
    assert share_blank(texts, True) == share_blank(padded, True) == pytest.approx(0.3, abs=0.06)


@functools.cache
def classifier(name):
    if name.startswith("bert"):
        config = models.BertConfig(toys.NUM_TOKENS, conv_pool_layers=int(name[-1]), **TINY_BERT)
        model = models.BertClassifier(config, 3)
    else:
        model = paper_models(models.Embedding(toys.NUM_TOKENS, 4), 3, max_length=40)[name]
    params = toys.random_params(model, models.batch_sequences([[1]]))
    return jax.jit(lambda texts: model.apply({"params": params}, texts).probabilities)


@pytest.mark.parametrize("name", ["cnn", "lstm", "encoder_lstm", "bert_0", "bert_2"])
@given(text=strategies.lists(strategies.integers(1, 39), min_size=1, max_size=24))
@example(text=[1])
def test_an_answer_depends_on_neither_padding_nor_batch(name, text):
    alone = classifier(name)(models.batch_sequences([text], 1 if len(text) == 1 else 24))
    batch = models.batch_sequences([[5] * 40, text, []])
    together = classifier(name)(batch.replace(ids=np.where(batch.mask, batch.ids, 9)))
    assert np.isfinite(together).all()
    toys.assert_trees_close(together[1], alone[0])
