"""Small made-up data, models and configs, shared by the tests."""

import hashlib
import json
import os

import jax
import numpy as np
from hypothesis import strategies

from lengthxfer.config import default_config
from lengthxfer.data.batching import Batcher
from lengthxfer.data.documents import batch_documents
from lengthxfer.data.layouts import Bucketed, Packed
from lengthxfer.models import Embedding
from lengthxfer.tasks.methods import METHODS

NUM_TOKENS, SIZE, CLASSES = 40, 6, 3
LAYOUTS = {"bucketed": Bucketed(), "packed": Packed(gap=4)}
SETTINGS = {
    "data.name": "mov_ko",
    "model.vectors": "random",
    "model.embedding_size": SIZE,
    "model.filter_widths": (2, 3),
    "model.filters": 4,
    "train.folds": 1,
    "train.epochs": 2,
    "train.batch_size": 16,
}

token_lists = strategies.lists(strategies.integers(1, NUM_TOKENS - 1), max_size=10)
document_lists = strategies.lists(strategies.lists(token_lists, max_size=3), min_size=1, max_size=4)


def config(overrides=()):
    toy = default_config()
    toy.update_from_flattened_dict(SETTINGS | dict(overrides))
    return toy


def flags(overrides=()):
    settings = SETTINGS | dict(overrides)
    return ["--config=demo", *(f"--config.{key}={value}" for key, value in settings.items())]


def environment(devices=1):
    """For a subprocess that trains a toy."""
    quick = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAX_PLATFORMS": "cpu"}
    return os.environ | quick | {"JAX_NUM_CPU_DEVICES": str(devices)}


def method(overrides=()):
    toy = config(overrides)
    return METHODS[toy.model.name](toy, Embedding(NUM_TOKENS, SIZE), CLASSES)


def random_params(model, seed=0):
    """Nothing is zero, as some weights are at first, so that every path carries gradient."""
    shapes = jax.eval_shape(model.init, jax.random.key(0), batch_documents([[[1]]]))["params"]
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda x: random.normal(0, 0.4, x.shape).astype(np.float32), shapes)


def random_documents(random, count, tokens=NUM_TOKENS):
    return [
        [random.integers(1, tokens, random.integers(1, 12)) for _ in range(random.integers(1, 5))]
        for _ in range(count)
    ]


def roomy_batcher(layout):
    """One shape that holds anything from `document_lists`."""
    largest = [[np.arange(1, 11) + 10 * i for i in range(3)], *[[np.arange(30, 40)] * 3] * 3]
    return Batcher(LAYOUTS[layout], shards=1).sized_for([largest], 1)


def first_shard(stacked):
    return jax.tree.map(lambda array: array[0], stacked)


def assert_trees_close(actual, expected, tolerance=1e-5):
    def check(path, a, b):
        name = jax.tree_util.keystr(path)
        assert np.isfinite(a).all(), name
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)

    jax.tree.map_with_path(check, actual, expected)


def write_reviews(folder):
    """Reviews in which each sentence has a word that gives the polarity away."""
    folder.mkdir(parents=True)
    splits = {"short_train": 80, "long_train": 80, "short_test": 30, "long_test": 30}
    for split, count in (splits | {"short_unlabeled": 10}).items():
        lines = []
        for index in range(count):
            rating = 1 + index // 2 % 5
            # Bytes of a hash, not of a generator whose stream may change: a fixture needs them.
            draws = iter(hashlib.sha512(f"{split} {index}".encode()).digest())
            sentences = []
            for _ in range(1 if "short" in split else 2 + next(draws) % 3):
                words = [f"w{next(draws) % 30}" for _ in range(3 + next(draws) % 4)]
                words.insert(next(draws) % 4, "좋다" if rating > 3 else "싫다")
                words += ["unseen"] * ("test" in split and index % 7 == 0)
                sentences.append(" ".join([*words, "."]))
            lines.append(f"{' '.join(sentences)}\t\t{rating}\t\t{int(rating > 3)}\n")
        (folder / f"{split}.dat").write_text("".join(lines), encoding="utf-8")


def predictions(workdir, part="fold_0"):
    record = json.loads((workdir / part / "predictions.json").read_text())
    return {head: np.array(rows) for head, rows in record.items() if head != "format_version"}


def logged(workdir, part="fold_0"):
    """The metrics log, without its timings."""
    lines = (workdir / part / "metrics.jsonl").read_text().splitlines()
    return [{k: v for k, v in json.loads(line).items() if "second" not in k} for line in lines]
