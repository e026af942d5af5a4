import jax
import numpy as np
import pytest

from lengthxfer.batching.batches import Batch
from lengthxfer.batching.document_batcher import Examples
from lengthxfer.methods import letranets
from lengthxfer.training.losses import mean_cross_entropy
from tests import reference, toys


def setting(direction):
    method = toys.method({"data.direction": direction, "model.prediction_regularization": 0.3})
    random = np.random.default_rng(1)
    documents = toys.random_documents(random, 3)
    short = direction == "short_to_long"
    labels = random.integers(toys.CLASSES, size=sum(map(len, documents)) if short else 3)
    examples = Examples(documents, labels, labels_on_segments=short)
    batch = toys.first_shard(toys.large_batcher("packed").for_training(examples))

    def losses(params):
        outputs = method.model.apply({"params": params}, batch.inputs)
        means = {name: term(outputs, batch) for name, term in method.stages[-1].terms.items()}
        return {name: mean.total / mean.size for name, mean in means.items()}

    return examples, toys.random_params(method.model), losses


@pytest.mark.parametrize("direction", ["long_to_short", "short_to_long"])
def test_the_objective_equals_plain_numpy(direction):
    examples, params, losses = setting(direction)
    outputs = [reference.letranets(params, document) for document in examples.documents]
    whole = [heads for heads, _ in outputs]
    segments = [heads for _, parts in outputs for heads in parts]
    if direction == "long_to_short":
        labelled, pairs = whole, [(heads["bag"], heads["lone"]) for heads in segments]
    else:
        labelled, pairs = segments, [(heads["lone"], heads["bag"]) for heads in whole]
    wanted = {
        name: np.mean([-np.log(p[name][y]) for p, y in zip(labelled, examples.labels, strict=True)])
        for name in ("lone", "bag", "joint")
    }
    wanted["regularization"] = 0.3 * np.mean([np.sum(p * np.log(p / q)) for p, q in pairs])
    toys.assert_trees_close(jax.jit(losses)(params), wanted)


@pytest.mark.parametrize(
    ("direction", "reached"),
    [
        ("long_to_short", {"embedding", "lone_encoder", "lone_head"}),
        ("short_to_long", {"embedding", "bag_encoder", "attention", "bag_head"}),
    ],
)
def test_regularization_reaches_only_the_weaker_classifier(direction, reached):
    _, params, losses = setting(direction)
    gradients = jax.jit(jax.grad(lambda params: losses(params)["regularization"]))(params)
    moved = {name for name, part in gradients.items() if any(map(np.any, jax.tree.leaves(part)))}
    assert moved == reached


def plan(short_source=False, joint=True, regularization=0.1, stepwise=True):
    overrides = {
        "data.direction": "short_to_long" if short_source else "long_to_short",
        "model.joint_training": joint,
        "model.prediction_regularization": regularization,
        "model.stepwise_pretraining": stepwise,
    }
    stages = letranets.stages(toys.config(overrides))
    return [(stage.validated_head, " ".join(sorted(stage.terms))) for stage in stages]


def test_each_mechanism_has_its_own_switch():
    everything = ("answer", "bag joint lone regularization")
    bag, lone, joint = ("bag", "bag"), ("lone", "lone"), ("joint", "joint")
    weak_lone, weak_bag = ("lone", "lone regularization"), ("bag", "bag regularization")
    assert plan() == [bag, weak_lone, joint, everything]
    assert plan(short_source=True) == [lone, weak_bag, joint, everything]
    assert plan(joint=False) == [bag, weak_lone, ("answer", "bag lone regularization")]
    assert plan(regularization=0) == [bag, lone, joint, ("answer", "bag joint lone")]
    assert plan(stepwise=False) == [everything]


def test_class_weights_scale_each_rows_loss():
    probabilities = np.array([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])
    batch = Batch(None, np.array([0, 1, -1])).weighted(np.array([0.5, 3]))
    mean = mean_cross_entropy(np.log(probabilities), batch.labels, batch.weights)
    assert mean.total / mean.size == pytest.approx(-(0.5 * np.log(0.9) + 3 * np.log(0.7)) / 2)
