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


def compiled_step(model, sharding, settings=(), count=8):
    devices = Devices(tuple(jax.devices()[:count]), sharding=sharding)
    trainer = Trainer(model, [PRETRAINING], [toys.optimizer(settings, task="pretrain")], devices)
    key = jax.random.key(0)
    state = jax.eval_shape(
        lambda: trainer.first_state(0, bert.initial_params(model, None, key), key)
    )
    state = jax.tree.map(lambda x, to: x.update(sharding=to), state, devices.shardings(state))
    batch = devices.distribute(toys.masked_batch(count, 128, shards=count))
    return trainer.step_fns[0].lower(state, batch).compile()


@pytest.mark.release
def test_a_base_models_whole_memory_falls_fivefold():
    model = BertForPretraining(BertConfig(30_522, 768, 12, 12, 3072, remat=True, dropout=0))
    whole, part = (compiled_step(model, x).memory_analysis() for x in ("replicated", "fsdp"))
    assert whole.argument_size_in_bytes / part.argument_size_in_bytes == pytest.approx(8, abs=0.1)
    totals = [x.argument_size_in_bytes + x.temp_size_in_bytes for x in (whole, part)]
    assert totals[0] > 5 * totals[1]


def test_no_device_holds_all_the_layers_at_once():
    model = BertForPretraining(BertConfig(64, 1024, 6, 2, 1024, remat=True, dropout=0))
    layers = 6 * 6 * 1024**2 * 4
    assert compiled_step(model, "fsdp").memory_analysis().temp_size_in_bytes < 0.75 * layers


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
