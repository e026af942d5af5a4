"""The step of each architecture, lowered for a TPU and for a GPU, which needs neither."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from lengthxfer.config import resolved
from lengthxfer.fitting.fit import build_method
from lengthxfer.flags import load_config
from lengthxfer.methods import bert
from lengthxfer.methods.masked_lm import MASKED_LM_ALONE, PRETRAINING
from lengthxfer.models import BertForPretraining
from lengthxfer.training.devices import AXIS, Devices
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.step import Trainer
from tests import toys

CONFIGS = [
    "mov_ko",  # CNNs on documents.
    "mov_ko_best",  # Heads on a frozen encoder.
    "imdb",  # A small sequence model.
    "finetune_modern",  # A transformer that classifies.
    "pretrain_small_bert_pod",
    "pretrain_modern_pod",
]
POD_VOCABULARY = 119_547
COLLECTIVES = "all_reduce|all_gather|reduce_scatter|all_to_all|collective_permute"


def classifier_step(config, folder):
    """The config's own model and batch size, with stand-ins for what it would download."""
    texts, _ = toys.raw_reviews(40, sentences=3)
    if config.model.name == "bert":
        config.model.layers = 3  # Further ones repeat these.
    if config.model.pretrained:
        config.model.pretrained = toys.write_bert(folder, texts, positions=256)
        config.model.pretrained_layers = None
    elif config.model.get("vector_layers"):
        config.model.vectors = toys.write_bert(folder, texts, positions=256)
        config.model.vector_layers = 1
    elif config.model.name != "bert":
        config.model.vectors = "random"
    config.train.folds = 1
    method = build_method(config, toys.splits(texts, np.arange(len(texts)) % 2))
    params = method.initial_params(0, jax.random.key(0))
    return method.trainer, params, method.batches(0).training(len(method.stages) - 1, 0)


def pretraining_step(config):
    if config.model.tokenizer:
        config.model.vocabulary_size = POD_VOCABULARY
    config.model.layers = min(config.model.layers, 3)  # Further ones repeat these.
    model = BertForPretraining(bert.architecture(config, None), config.train.next_sentence)
    stage, devices = (
        PRETRAINING if model.next_sentence else MASKED_LM_ALONE,
        Devices.all(config.train),
    )
    trainer = Trainer(model, [stage], [make_optimizer(resolved(config).train, 100)], devices)
    params = jax.eval_shape(lambda: bert.initial_params(model, None, jax.random.key(0)))
    rows, length = config.train.batch_size, config.data.length
    batch = toys.masked_batch(rows, length, devices.shards)
    if config.data.separate_documents:
        batch = batch.replace(inputs=batch.inputs.replace(segment_ids=batch.inputs.ids))
    return trainer, params, batch


def lowered(name, folder, overrides=()):
    config = load_config(name)
    config.update_from_flattened_dict(dict(overrides))
    with toys.on_devices(4):
        is_pretraining = config.task == "pretrain"
        made = pretraining_step(config) if is_pretraining else classifier_step(config, folder)
    trainer, params, batch = made
    devices, last = trainer.devices, len(trainer.stages) - 1
    state = jax.eval_shape(lambda x: trainer.first_state(last, x, jax.random.key(0)), params)
    shardings = devices.shardings(state)
    by_shard = NamedSharding(shardings.step.mesh, PartitionSpec(AXIS))

    def abstract(array, sharding):
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

    traced = trainer.step_fns[last].trace(
        jax.tree.map(abstract, state, shardings),
        jax.tree.map(lambda array: abstract(array, by_shard), batch),
    )
    texts = [traced.lower(lowering_platforms=(x,)).as_text() for x in ("tpu", "cuda")]
    return texts, trainer.stages[last].trained(state.params)


def float32_products(text):
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).* : \((.*)\) ->", text)
    assert products
    return [operands for operands in products if "f32>" in operands]


def reduced_values(text):
    """Counts the numbers that devices add up in one step."""
    results = re.findall(r'(?s)"stablehlo\.all_reduce".*?\}\) : \(.*?\) -> (.*?)\n', text)
    shapes = re.findall(r"tensor<((?:\d+x)*)", " ".join(results))
    return sum(int(np.prod([int(x) for x in shape.split("x")[:-1]])) for shape in shapes)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_step_in_bfloat16_stays_on_the_devices_and_only_sums_gradients(name, tmp_path):
    texts, trained = lowered(name, tmp_path, {"train.dtype": "bfloat16"})
    assert ("tpu_custom_call" in texts[0]) == (name == "pretrain_modern_pod")  # Splash attention.
    gradients = sum(leaf.size for leaf in jax.tree.leaves(trained))
    for text in texts:
        assert not re.search("callback|infeed|outfeed|stablehlo.(send|recv)", text)
        # Splash attention's backward pass has one dot product for each query, and no matrix.
        assert len(float32_products(text)) <= text.count("tpu_custom_call") // 3
        assert set(re.findall(rf"stablehlo\.({COLLECTIVES})", text)) == {"all_reduce"}
        assert 0 < reduced_values(text) - gradients < 20  # The rest are losses and counts.
        assert not re.search(rf"tensor<\d+x\d+x{POD_VOCABULARY}x|<\d{{4}}x{POD_VOCABULARY}x", text)


def test_float32_products_are_not_rounded(tmp_path):
    for text in lowered("mov_ko", tmp_path)[0]:
        assert 0 < len(float32_products(text)) == text.count("HIGHEST") // 2


def test_fsdp_gathers_weights_and_scatters_gradients(tmp_path):
    texts, trained = lowered("pretrain_small_bert_pod", tmp_path, {"train.sharding": "fsdp"})
    vectors = sum(leaf.size for leaf in jax.tree.leaves(trained) if leaf.ndim == 1)
    for text in texts:
        found = set(re.findall(rf"stablehlo\.({COLLECTIVES})", text))
        assert found == {"all_reduce", "all_gather", "reduce_scatter"}
        assert 0 < reduced_values(text) - vectors < 20
