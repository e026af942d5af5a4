import dataclasses
import functools

import jax
import numpy as np
import pytest

from lengthxfer.batching.document_batcher import DocumentBatcher, Examples
from lengthxfer.batching.sequences import SequenceBatcher
from lengthxfer.data.task_splits import stratified_folds
from lengthxfer.fitting.fit import build_method
from lengthxfer.models import BertClassifier, BertConfig, batch_sequences
from lengthxfer.training.devices import Devices
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.stages import Stage
from lengthxfer.training.step import Trainer
from tests import toys


@functools.cache
def take_steps(direction, *, stage=3, fast_path=False, devices=1, accumulation=1, **layout):
    """The first and last state of six steps with dropout, and their losses."""
    method = toys.method({"data.direction": direction})
    random, short = np.random.default_rng(0), direction == "short_to_long"
    all_examples = []
    # Few tokens in some steps leave rows idle; three documents leave a device without any.
    for count, tokens in (5, 40), (6, 4), (3, 4), (5, 30), (7, 9), (5, 20):
        documents = toys.random_documents(random, count, tokens)
        labels = random.integers(toys.CLASSES, size=sum(map(len, documents)) if short else count)
        all_examples.append(Examples(documents, labels, labels_on_segments=short))
    batcher = DocumentBatcher(
        toys.LAYOUTS["packed" if fast_path else "bucketed"], devices * accumulation
    )
    batcher = batcher.sized_for([examples.documents for examples in all_examples], 2)
    optimizer = toys.optimizer(heads=["lone_head", "bag_head", "joint_head"], max_norm=1.0)
    trainer = Trainer(
        method.model,
        method.stages,
        [optimizer] * len(method.stages),
        Devices(tuple(jax.devices()[:devices]), accumulation=accumulation, **layout),
        fast_path=fast_path,
    )
    params = toys.random_params(method.model)
    state, all_losses = trainer.start_stage(stage, params, jax.random.key(0)), []
    for examples in all_examples:
        batch = trainer.devices.distribute(batcher.for_training(examples))
        state, metrics = trainer.step_fns[stage](state, batch)
        del metrics["flops"]  # Padding counts, and that depends on the layout.
        all_losses.append(metrics)
    return params, state, all_losses


def assert_same_training(actual, expected):
    toys.assert_trees_close(actual[1:], expected[1:])
    # Accumulators are tiny, so only a relative tolerance can tell a missed decay.
    leaves = [jax.tree.leaves(state.optimizer) for state in (actual[1], expected[1])]
    for ours, wanted in zip(*leaves, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=2e-3, atol=1e-12)


@pytest.mark.parametrize(
    ("direction", "stage"), [("long_to_short", 3), ("short_to_long", 3), ("long_to_short", 0)]
)
def test_the_fast_path_equals_the_definition(direction, stage):
    params, state, losses = take_steps(direction, stage=stage, fast_path=True)
    assert state.optimizer.idle_steps.max() >= 5
    caught_up = params, state.replace(optimizer=state.optimizer.applied()), losses
    assert_same_training(caught_up, take_steps(direction, stage=stage))


@pytest.mark.parametrize(
    ("direction", "layout"),
    [
        ("long_to_short", {"devices": 4, "parallel": "pmap"}),
        ("long_to_short", {"devices": 4, "sharding": "fsdp"}),
        ("short_to_long", {"devices": 2, "accumulation": 2}),
    ],
    ids=["pmap", "fsdp", "accumulation"],
)
def test_four_shards_equal_one(direction, layout):
    several = take_steps(direction, **layout)
    assert len(several[1].step.sharding.device_set) == layout["devices"]
    assert_same_training(several, take_steps(direction, stage=3))


def transfer_steps(fast_path):
    config = toys.config({"train.fast_path": fast_path, "model.stepwise_pretraining": False})
    splits = toys.splits(toys.raw_reviews(50)[0], np.arange(50) % 2)
    splits = dataclasses.replace(splits, folds=stratified_folds(splits.labelled.labels, seed=0))
    with toys.on_devices(1 if fast_path else 2):
        method = build_method(config, splits)
        assert method.trainer.fast_path == fast_path
    # The end of an epoch, with its smaller batches, and another fold.
    places = [(0, 0), (0, 2), (0, 3), (4, 1)]
    batches = [method.batches(fold).training(0, step) for fold, step in places]
    return method.trainer, toys.random_params(method.model), batches


def bert_steps():
    model = BertClassifier(BertConfig(toys.NUM_TOKENS, 8, 1, 2, 8), 2)
    texts = [np.arange(1, length) for length in range(2, 12)]
    batch = SequenceBatcher(max_length=16, shards=2).for_training(texts, np.arange(10) % 2, 4, 0)
    stage, devices = (
        Stage("all", {"lone": cross_entropy("lone")}),
        Devices(tuple(jax.devices()[:2])),
    )
    trainer = Trainer(model, [stage], [toys.optimizer(task="pretrain")], devices)
    params = toys.random_params(model, batch_sequences([[1]]))
    return trainer, params, [batch(step) for step in range(4)]


@pytest.mark.parametrize(
    "make", [lambda: transfer_steps(True), lambda: transfer_steps(False), bert_steps]
)
def test_a_step_never_calls_the_host_compiles_once_and_donates_its_state(make, caplog):
    trainer, params, batches = make()
    batches = list(map(trainer.devices.distribute, batches))
    state, step = trainer.start_stage(0, params, jax.random.key(0)), trainer.step_fns[0]
    assert "callback" not in str(jax.make_jaxpr(step)(state, batches[0]))
    with jax.log_compiles():
        for batch in batches:
            before, (state, _) = state, step(state, batch)
            assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))
    assert sum(line.startswith("Compiling") for line in caplog.messages) == 1


@pytest.mark.parametrize(
    ("stage", "moved"),
    [
        (0, {"embedding", "bag_encoder", "attention", "bag_head"}),
        (1, {"lone_encoder", "lone_head"}),
        (2, {"joint_head"}),
    ],
)
def test_a_stage_moves_only_its_own_parameters(stage, moved):
    before, state, _ = take_steps("long_to_short", stage=stage, fast_path=True)
    same = jax.tree.map(np.array_equal, before, state.params)
    assert {name for name in same if not all(jax.tree.leaves(same[name]))} == moved
