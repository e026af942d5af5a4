import dataclasses
import functools

import jax
import numpy as np
import pytest

from lengthxfer import models
from lengthxfer.batching.batches import Batch
from lengthxfer.data.masking import mask_tokens
from lengthxfer.methods import masked_lm
from lengthxfer.models.conv_pool import passing_through
from lengthxfer.models.layers import gelu
from lengthxfer.text.subwords import SpecialTokens
from tests import reference, toys

CONFIG = models.BertConfig(30, hidden_size=8, layers=1, heads=2, feed_forward_size=8)
SPECIAL = SpecialTokens(cls=2, sep=3, mask=4, stops=np.array([5]), ordinary=np.arange(5, 30))


def row(ids, predict_at):
    return models.batch_sequences([ids]).replace(predict_at=np.array([predict_at]))


def test_small_bert_has_the_papers_parameter_counts():
    def count(layers):
        model = models.BertForPretraining(models.BertConfig(119_547, conv_pool_layers=layers))
        return sum(toys.count_params(model, row([1], [0])).values())

    assert count(0) == 27_108_949
    assert count(1) - count(0) == 200_200


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_a_masked_token_cannot_leak_to_its_own_prediction(layers):
    model = models.BertForPretraining(dataclasses.replace(CONFIG, conv_pool_layers=layers))
    ids = np.random.default_rng(0).integers(5, 29, 64)
    params, apply = toys.random_params(model, row(ids, [1])), jax.jit(model.apply)

    def guess(ids):
        draws = np.random.default_rng(1).random((1, 3 * 62))
        (masked,), (places,) = mask_tokens(ids[None], np.arange(1, 63)[None], SPECIAL, draws)
        return apply({"params": params}, row(masked, places)).token_logits, masked, places

    logits, masked, places = guess(ids)
    is_hidden = masked == SPECIAL.mask
    assert is_hidden.sum() >= 5
    np.testing.assert_array_equal(guess(np.where(is_hidden, 29, ids))[0], logits)
    # The same change to the tokens in view does reach every guess.
    assert (guess(np.where(is_hidden, ids, 29))[0] != logits).any(axis=-1).all()
    assert logits.shape == (1, len(places), 30)


def pick_from_all_states(bert, places, texts, hidden, mask):
    positions, own = bert._locate(places, texts, mask)
    return jax.numpy.take_along_axis(hidden, positions[..., None], axis=1) + own


def test_pooled_positions_align_on_their_middle_tokens():
    bert = models.Bert(dataclasses.replace(CONFIG, conv_pool_layers=1))
    texts = models.batch_sequences([np.arange(1, 14)], 20)  # [CLS] and 12 tokens: 4 positions.
    variables = {"params": toys.random_params(bert, texts)}
    mask, numbered = np.arange(8)[None] < 5, np.arange(8.0)[None, :, None] * np.ones(8)
    states_at = jax.jit(functools.partial(bert.apply, method=pick_from_all_states))
    with_states, without = (
        states_at(variables, np.arange(1, 13)[None], texts, hidden, mask)
        for hidden in (numbered, 0 * numbered)
    )
    sources = np.rint(with_states - without)[0, :, 0]
    assert sources.tolist() == [1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 4, 4]

    types = np.arange(20)[None] % 7
    pool_tokens = jax.jit(functools.partial(bert.apply, method="_pool_tokens"))
    _, new_mask, new_types = pool_tokens(variables, np.zeros((1, 20, 8)), texts.mask, types)
    np.testing.assert_array_equal(new_mask, mask)
    assert new_types[0, :5].tolist() == types[0, [0, 3, 5, 7, 9]].tolist()


def test_the_encoder_doubles_what_fits():
    assert (CONFIG.max_length, dataclasses.replace(CONFIG, conv_pool_layers=1).max_length) == (
        512,
        1028,
    )
    with pytest.raises(ValueError, match="513 tokens exceed"):
        toys.count_params(models.Bert(CONFIG), models.batch_sequences([[1] * 513]))


def test_remat_keeps_the_gradients_and_bfloat16_stays_near_them():
    texts = row(np.arange(5, 25), [3, 9])
    params = toys.random_params(models.BertForPretraining(CONFIG), texts)

    def gradients(**changes):
        model = models.BertForPretraining(dataclasses.replace(CONFIG, **changes))

        def loss(params):
            rngs = {"dropout": jax.random.key(0)}
            return model.apply({"params": params}, texts, train=True, rngs=rngs).token_logits.std()

        traced = jax.jit(jax.grad(loss)).trace(params)
        return traced.lower().compile()(params), str(traced.jaxpr)

    plain, program = gradients()
    recomputed, remat_program = gradients(remat=True)
    rounded, bfloat16_program = gradients(dtype="bfloat16")
    assert "prevent_cse" in remat_program
    assert "bf16" in bfloat16_program
    assert "prevent_cse" not in program
    assert "bf16" not in program
    toys.assert_trees_close(recomputed, plain, 1e-6)
    toys.assert_trees_close(rounded, plain, 0.02)
    assert {leaf.dtype for leaf in jax.tree.leaves(rounded)} == {np.dtype("float32")}


def test_pretraining_losses_equal_plain_numpy():
    random = np.random.default_rng(0)
    states, table, bias = (random.normal(size=shape) for shape in [(2, 2, 3), (9, 3), 9])
    logits = states @ table.T + bias
    outputs = models.bert_heads.PretrainingOutputs(logits, np.eye(2), (states, table, bias))
    inputs = models.batch_sequences([[2, 4, 7], [0]]).replace(predict_at=np.array([[1, 2], [0, 0]]))
    batch = Batch(inputs, {"tokens": np.array([[8, 7], [-1, -1]]), "is_random": np.array([1, -1])})
    frequencies = reference.softmax(random.normal(size=9))
    means = masked_lm.held_out_means(outputs, batch, np.log(frequencies), mask_id=4)
    means |= {name: term(outputs, batch) for name, term in masked_lm.PRETRAINING.terms.items()}
    losses = [
        -np.log(reference.softmax(outputs.token_logits[0, i])[y]) for i, y in enumerate([8, 7])
    ]
    assert {name: float(mean.total / mean.size) for name, mean in means.items()} == pytest.approx(
        {
            "mlm_loss": np.mean(losses),
            "train_mlm": np.mean(losses),
            "mlm_loss_at_mask": losses[0],
            "unigram_loss": -np.log(frequencies[[8, 7]]).mean(),
            "unigram_loss_at_mask": -np.log(frequencies[8]),
            "train_next_sentence": np.log(1 + np.e),
            "next_sentence_accuracy": 0,
        },
        rel=1e-5,
    )


def test_pretraining_never_holds_all_logits_of_a_large_vocabulary():
    model = models.BertForPretraining(
        dataclasses.replace(CONFIG, vocabulary_size=119_547, layers=0)
    )
    texts, frequencies = row([1] * 512, range(512)), jax.numpy.zeros(119_547)
    batch = Batch(texts, {"tokens": texts.ids, "is_random": np.array([0])})

    def loss(variables):
        outputs = model.apply(variables, texts)
        scores = masked_lm.held_out_means(outputs, batch, frequencies, mask_id=4)
        return masked_lm.masked_lm(outputs, batch).total, scores

    variables = jax.eval_shape(model.init, jax.random.key(0), texts)
    compiled = jax.jit(jax.grad(loss, has_aux=True)).lower(variables).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 512 * 119_547 * 4 / 2


@pytest.mark.parametrize("layers", [0, 1])
def test_mean_pooling_classifies_the_mean_of_the_real_states(layers):
    config = dataclasses.replace(CONFIG, conv_pool_layers=layers)
    model, texts = models.BertClassifier(config, 3, mean_pooling=True), [np.arange(1, 21)]
    params = toys.random_params(model, models.batch_sequences(texts))
    hidden, _ = jax.jit(models.Bert(config).apply)(
        {"params": params["bert"]}, models.batch_sequences(texts)
    )
    outputs = jax.jit(model.apply)({"params": params}, models.batch_sequences(texts, 32))
    head = params["lone_head"]
    wanted = np.mean(hidden, axis=1) @ head["kernel"] + head["bias"]
    toys.assert_trees_close(outputs.document_logits["lone"], wanted)


@pytest.mark.parametrize("mean_pooling", [False, True])
def test_a_bag_of_chunks_is_the_weighted_mean_of_its_chunks(mean_pooling):
    ids = np.arange(1, 21)
    plain, bag = (models.BertClassifier(CONFIG, 3, length, mean_pooling) for length in (None, 8))
    variables = {"params": toys.random_params(plain, models.batch_sequences([ids]))}
    alone, together = (
        jax.jit(model.apply)(variables, texts).document_logits["lone"]
        for model, texts in [
            (plain, models.batch_sequences(np.split(ids, [8, 16]))),
            (bag, models.batch_sequences([ids, ids[:8]], 30)),
        ]
    )
    toys.assert_trees_close(together, np.array([[0.4, 0.4, 0.2], [1, 0, 0]]) @ alone)


def test_new_conv_pool_layers_pass_pretrained_vectors_through():
    vectors, layer = np.random.default_rng(0).normal(0, 0.05, (1, 12, 8)), models.ConvPool()
    params = passing_through(toys.random_params(layer, vectors))
    pooled, _ = jax.jit(layer.apply)({"params": params}, vectors)
    lift = pooled - vectors[:, 2:10].reshape(1, 4, 2, 8).max(axis=2)
    np.testing.assert_allclose(lift, lift.mean(), atol=1e-6)  # Which a layer norm removes.


@pytest.mark.parametrize("layers", [0, 1])
def test_skipping_unread_positions_changes_no_state_even_with_dropout(layers):
    bert = models.Bert(dataclasses.replace(CONFIG, layers=2, conv_pool_layers=layers, dropout=0.3))
    texts, places = models.batch_sequences([np.arange(1, 21), np.arange(9)]), np.array([[7, 2]] * 2)

    def in_full(bert):
        hidden, mask = bert(texts, train=True)
        return hidden[:, 0], pick_from_all_states(bert, places, texts, hidden, mask)

    def run(method):
        apply = functools.partial(bert.apply, method=method, rngs={"dropout": jax.random.key(0)})
        return jax.jit(apply)({"params": toys.random_params(bert, texts)})

    skipping = run(lambda bert: bert.cls_and_states_at(places, texts, True))
    toys.assert_trees_close(skipping, run(in_full))


def test_gelu_is_the_exact_one():
    values = np.linspace(-8, 8, 101, dtype=np.float32)
    toys.assert_trees_close(gelu(values), jax.nn.gelu(values, approximate=False), 1e-6)
