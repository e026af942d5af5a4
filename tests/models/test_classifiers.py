import functools
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given

from lengthxfer import models
from lengthxfer.models.layers import RowDropout
from tests import reference, toys


@functools.cache
def classifier(name, joint_training=True, direction="long_to_short"):
    overrides = {"model.joint_training": joint_training, "data.direction": direction}
    model = toys.method({"model.name": name} | overrides).model
    params = toys.random_params(model)
    return params, jax.jit(functools.partial(model.apply, {"params": params}))


def expected(name, params, document):
    whole = np.concatenate(document)
    if name == "letranets":
        return reference.letranets(params, document)[0]["joint"]
    if name == "milnet":
        return reference.milnet(params, document)
    if name == "bagged_cnn":
        bag = np.array([reference.encode(params, "encoder", segment) for segment in document])
        return reference.classify(params, "bag", reference.attend(params, bag) @ bag)
    encoders = ["encoder"] if name == "cnn" else ["first_encoder", "second_encoder"]
    encodings = [reference.encode(params, encoder, whole) for encoder in encoders]
    return reference.classify(params, "lone", np.concatenate(encodings))


@pytest.mark.parametrize("layout", toys.LAYOUTS)
@pytest.mark.parametrize("name", ["letranets", "bagged_cnn", "cnn", "cnnx2", "milnet"])
def test_follows_the_papers_equations(name, layout):
    params, apply = classifier(name)
    documents = [*toys.random_documents(np.random.default_rng(0), 3), [[5], np.arange(70) % 9 + 1]]
    outputs = apply(toys.first_shard(toys.large_batcher(layout).documents(documents)))
    wanted = [expected(name, params, document) for document in documents]
    np.testing.assert_allclose(outputs.probabilities[:4], wanted, atol=1e-5)


def test_without_joint_training_the_answer_is_the_mean_of_two_heads():
    params, apply = classifier("letranets", joint_training=False)
    document = [[1, 2, 3], [4, 5]]
    heads, _ = reference.letranets(params, document)
    assert "joint_head" not in params
    answer = apply(models.batch_documents([document])).probabilities[0]
    np.testing.assert_allclose(answer, (heads["lone"] + heads["bag"]) / 2, atol=1e-6)


def test_after_short_texts_the_answer_averages_the_segments_logits():
    params, apply = classifier("letranets", direction="short_to_long")
    document = [[1, 2, 3], [4, 5]]
    logits = [np.log(heads["joint"]) for heads in reference.letranets(params, document)[1]]
    answer = apply(toys.first_shard(toys.large_batcher("packed").documents([document])))
    wanted = reference.softmax(np.mean(logits, axis=0))
    np.testing.assert_allclose(answer.probabilities[0], wanted, atol=1e-6)


@pytest.mark.parametrize("layout", toys.LAYOUTS)
@given(documents=toys.document_lists)
def test_an_answer_does_not_depend_on_its_batch(layout, documents):
    _, apply = classifier("letranets")
    batcher = toys.large_batcher(layout)
    together = apply(toys.first_shard(batcher.documents(documents))).probabilities
    for row, document in enumerate(documents):
        alone = apply(toys.first_shard(batcher.documents([document]))).probabilities
        toys.assert_trees_close(together[row], alone[0])


def test_attention_starts_as_a_mean():
    model = toys.method({"model.name": "bagged_cnn"}).model
    batch = models.batch_documents([[[1], [2, 3], [4], [5]], [[6]]])
    outputs, _ = jax.jit(model.init_with_output)(jax.random.key(0), batch)
    np.testing.assert_allclose(outputs.attention, [0.25, 0.25, 0.25, 0.25, 1])


def test_the_papers_letranets_has_the_expected_size():
    model = models.LeTraNets(models.Embedding(10), models.TextCNN(), models.TextCNN(), 2)
    sizes = toys.count_params(model, models.batch_documents([[[1]]]))
    assert sizes["lone_encoder"] == sizes["bag_encoder"] == (3 + 4 + 5) * 300 * 100 + 300
    assert (sizes["lone_head"], sizes["bag_head"], sizes["joint_head"]) == (602, 602, 1202)


def test_dropout_follows_positions_and_keeps_the_mean():
    def drop(positions):
        rows, rngs = np.ones((2, 4000)), {"dropout": jax.random.key(0)}
        return RowDropout(0.25).apply({}, rows, np.array(positions), train=True, rngs=rngs)

    dropped = drop([3, 8])
    np.testing.assert_array_equal(dropped[1], drop([8, 0])[0])
    assert (dropped[0] != dropped[1]).any()
    assert np.mean(dropped == 0) == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("documents", [[], [[[1, 0, 2]]], [[[-1]]]])
def test_padding_ids_and_empty_batches_are_refused(documents):
    with pytest.raises(ValueError, match="token ids of 1 or more"):
        models.batch_documents(documents)


def test_the_documented_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    examples = re.findall(r"```python\n(from .*?|import .*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})
