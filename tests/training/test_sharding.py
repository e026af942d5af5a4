"""`train.sharding=fsdp` on eight simulated devices."""

import shutil

import jax
import numpy as np
import pytest

from lengthxfer import pretrained
from lengthxfer.methods import bert
from lengthxfer.methods.masked_lm import PRETRAINING
from lengthxfer.models import BertConfig, BertForPretraining
from lengthxfer.training.devices import Devices
from lengthxfer.training.step import Trainer
from tests import toys


def test_a_base_size_state_falls_about_eightfold():
    model = BertForPretraining(BertConfig(30_522, 768, 12, 12, 3072))
    params = jax.eval_shape(lambda: bert.initial_params(model, None, jax.random.key(0)))

    def bytes_on_a_device(sharding):
        devices = Devices(tuple(jax.devices()), sharding=sharding)
        trainer = Trainer(model, [PRETRAINING], [toys.optimizer(task="pretrain")], devices)
        state = jax.eval_shape(lambda x: trainer.first_state(0, x, jax.random.key(0)), params)
        pairs = zip(*map(jax.tree.leaves, (state, devices.shardings(state))), strict=True)
        return sum(np.prod(each.shard_shape(x.shape)) * x.dtype.itemsize for x, each in pairs)

    whole = bytes_on_a_device("replicated")
    assert whole == pytest.approx(3 * 4 * 110e6, rel=0.01)
    assert whole / bytes_on_a_device("fsdp") == pytest.approx(8, abs=0.1)


def test_each_device_holds_only_its_part_after_a_step():
    model = BertForPretraining(BertConfig(64, 16, 1, 2, 32))
    devices = Devices(tuple(jax.devices()), sharding="fsdp")
    optimizer = toys.optimizer({"optimizer": "muon"}, task="pretrain")
    trainer, key = Trainer(model, [PRETRAINING], [optimizer], devices), jax.random.key(0)
    state = trainer.start_stage(0, bert.initial_params(model, None, key), key)
    state, _ = trainer.step_fns[0](state, devices.distribute(toys.masked_batch(8, 16, shards=8)))
    matrices = [leaf for leaf in jax.tree.leaves(state) if leaf.ndim > 1]
    assert len(matrices) > 20
    assert all(x.addressable_data(0).size * 8 == x.size for x in matrices)


def test_losses_agree_and_a_checkpoint_moves_between_layouts(tmp_path):
    settings = toys.PRETRAINING_SETTINGS | {
        "data.name": str(toys.write_corpus(tmp_path / "corpus")),
        "train.steps": 6,
        "train.long_share": 0.0,
        "train.checkpoint_seconds": 0.0,
        "train.keep_checkpoints": 6,
    }

    def run(name, devices, sharding):
        config = toys.task_config("pretrain", settings | {"train.sharding": sharding})
        return toys.run(config, tmp_path / name, devices)

    def continued(source, step, name, *layout):
        later = ["results.json", *map(str, range(step + 1, 7))]
        ignore = lambda folder, _: later if folder.endswith((source, "checkpoints")) else []  # noqa: E731
        shutil.copytree(str(tmp_path / source), tmp_path / name, ignore=ignore)
        assert run(name, *layout)["resumed_from_step"] == step

    run("one", 1, "replicated")
    continued("one", 1, "eight", 8, "fsdp")
    continued("eight", 4, "one_again", 1, "replicated")
    names = "one", "eight", "one_again"
    losses = [[line["loss"] for line in toys.logged(tmp_path / name, "")] for name in names]
    np.testing.assert_allclose(losses[1:], [losses[0]] * 2, rtol=1e-5)
    weights = [pretrained.load(str(tmp_path / name)).params for name in names]
    toys.assert_trees_close(weights[1:], [weights[0]] * 2, tolerance=1e-3)
