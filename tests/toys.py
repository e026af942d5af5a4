"""Small made-up data, models and configs, shared by the tests."""

import csv
import dataclasses
import hashlib
import io
import json
import os
import tarfile
from unittest import mock

import jax
import numpy as np
import safetensors.numpy
from hypothesis import strategies

from lengthxfer import LengthTransferClassifier
from lengthxfer.batching.batches import Batch
from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.documents import Bucketed, Packed, batch_documents
from lengthxfer.batching.sequences import into_shards
from lengthxfer.config import default_config, resolved
from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.fitting import presets
from lengthxfer.fitting.fit import build_method
from lengthxfer.models import Bert, BertConfig, batch_sequences
from lengthxfer.pretrained import stored
from lengthxfer.tasks import TASKS, transfer
from lengthxfer.text.wordpiece import train_wordpiece
from lengthxfer.training.devices import Devices
from lengthxfer.training.optimizers import make_optimizer
from lengthxfer.training.progress import Work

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

TELLING = ["awful", "passable", "훌륭하다"]
OWN_SETTINGS = {key: x for key, x in SETTINGS.items() if key != "data.name"} | {
    "model.name": "letranets",
    "model.filters": 8,
    "model.dropout": 0.0,
    "model.stepwise_pretraining": False,
    "train.epochs": 12,
    "train.learning_rate": 10.0,
}

BERT_SETTINGS = {
    "model.layers": 1,
    "model.hidden_size": 16,
    "model.heads": 2,
    "model.feed_forward_size": 32,
    "model.vocabulary_size": 100,
}
PRETRAINING_SETTINGS = BERT_SETTINGS | {
    "data.length": 16,
    "data.max_length": 32,
    "data.held_out_rows": 24,
    "train.batch_size": 6,
    "train.steps": 10,
}

token_lists = strategies.lists(strategies.integers(1, NUM_TOKENS - 1), max_size=10)
document_lists = strategies.lists(strategies.lists(token_lists, max_size=3), min_size=1, max_size=4)


def config(overrides=()):
    return task_config("transfer", SETTINGS | dict(overrides))


def task_config(task, settings):
    toy = default_config(task)
    toy.update_from_flattened_dict(settings)
    return toy


def optimizer(settings=(), steps=10, heads=(), task="transfer", **options):
    toy = task_config(task, {f"train.{key}": value for key, value in dict(settings).items()})
    return make_optimizer(resolved(toy).train, steps, heads, **options)


def flags(overrides=(), name="demo", base=SETTINGS):
    settings = base | dict(overrides)
    return [f"--config={name}", *(f"--config.{key}={value}" for key, value in settings.items())]


def environment(devices=1):
    """For a subprocess that trains a toy."""
    quick = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "JAX_PLATFORMS": "cpu"}
    return os.environ | quick | {"JAX_NUM_CPU_DEVICES": str(devices)}


_ALL_DEVICES = Devices.all


def on_devices(count):
    """Makes runs within the block take only the first of the eight CPU devices."""

    def first(train):
        every = _ALL_DEVICES(train)
        return dataclasses.replace(every, members=every.members[:count])

    return mock.patch.object(Devices, "all", first)


def run(toy, folder, devices=1, **options):
    with on_devices(devices):
        return TASKS[toy.task].run(toy, folder, **options)


def splits(texts, labels):
    """The last fifth of the texts validates."""
    labelled, boundary = LabelledTexts(texts, np.array(labels)), len(texts) * 4 // 5
    training, validation = map(labelled.take, np.split(np.arange(len(texts)), [boundary]))
    return Splits.of(list(range(max(labels) + 1)), training, validation)


def method(overrides=()):
    """One that knows the ids below NUM_TOKENS."""
    texts = [f"w{index}" for index in range(1, NUM_TOKENS)]
    return build_method(config(overrides), splits(texts, np.arange(len(texts)) % CLASSES))


def transfer_data(name, direction, labels, score_on):
    section = {"name": name, "direction": direction, "labels": labels, "score_on": score_on}
    return transfer.load_data(config({f"data.{key}": value for key, value in section.items()}))


def adapted(texts, unlabelled, preset="fast", direction=None, language=None, overrides=()):
    """The config that the estimator settles on for many texts like these, and what it says."""
    toy, many = presets.preset_config(preset, direction, dict(overrides)), range(2000)
    own, _ = split_own_texts(OwnTexts(list(map(str, many)), [x % 2 for x in many], unlabelled))
    given = [*overrides, "data.direction"] if direction else overrides
    options = {"preset": preset, "language": language, "given": given}
    return toy, presets.adapt_to_texts(toy, own, texts, **options)


def random_params(model, inputs=None):
    """Nothing is zero, as some weights are at first, so that every path carries gradient."""
    inputs = batch_documents([[[1]]]) if inputs is None else inputs
    shapes = jax.eval_shape(model.init, jax.random.key(0), inputs)["params"]
    random = np.random.default_rng(0)
    return jax.tree.map(lambda x: random.normal(0, 0.4, x.shape).astype(np.float32), shapes)


def count_params(model, inputs):
    shapes = jax.eval_shape(model.init, jax.random.key(0), inputs)["params"]
    return {name: sum(x.size for x in jax.tree.leaves(part)) for name, part in shapes.items()}


def random_documents(random, count, tokens=NUM_TOKENS):
    return [
        [random.integers(1, tokens, random.integers(1, 12)) for _ in range(random.integers(1, 5))]
        for _ in range(count)
    ]


def large_batcher(layout):
    """One shape that holds anything from `document_lists`."""
    largest = [[np.arange(1, 11) + 10 * i for i in range(3)], *[[np.arange(30, 40)] * 3] * 3]
    return DocumentBatcher(LAYOUTS[layout], shards=1).sized_for([largest], 1)


def masked_batch(rows, length, shards):
    """A pretraining batch of one token, of which 15% of the places are to be predicted."""
    inputs = batch_sequences([[1] * length] * rows)
    places = np.tile(np.arange(round(0.15 * length), dtype=np.int32), (rows, 1))
    inputs = inputs.replace(predict_at=places, type_ids=0 * inputs.ids)
    labels = {"tokens": places, "is_random": places[:, 0]}
    return into_shards(Batch(inputs, labels), rows, shards)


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


def raw_reviews(count, sentences=1, labels=("bad", "so-so", "좋음"), seed=0):
    """Texts as people type them, and labels. Each sentence has a word that gives its label away."""
    random = np.random.default_rng(seed)
    fillers = ["the", "film", "plot", "and", "this", "café", "music", "actor", "with", "scene"]
    texts, classes = [], [index % len(labels) for index in range(count)]
    for number in classes:
        words = [[*random.choice(fillers, 4), TELLING[number]] for _ in range(sentences)]
        texts.append(" ".join(" ".join(random.permutation(x)).capitalize() + "." for x in words))
    return texts, [labels[number] for number in classes]


def tagged(count, sentences=1, seed=0):
    """Texts with up to two labels each. A label is a word in one of the sentences."""
    random, texts, sets = np.random.default_rng(seed), [], []
    for index in range(count):
        labels = sorted(
            random.choice(["gold", "oil", "tea"], (index + 1) % 3, replace=False).tolist()
        )
        words = [[f"w{x}" for x in random.integers(20, size=4)] for _ in range(sentences)]
        for label in labels:
            words[random.integers(sentences)].insert(random.integers(4), label)
        texts.append(" ".join(" ".join(each).capitalize() + "." for each in words))
        sets.append(labels)
    return texts, sets


def write_vectors(folder, texts):
    """A tokeniser with random token vectors, as a hub model has them."""
    tokenizer = train_wordpiece(texts, 80)
    tokenizer.save(f"{folder}/tokenizer.json")
    table = np.random.default_rng(0).normal(size=(80, 4)).astype(np.float32)
    safetensors.numpy.save_file({"word_embeddings.weight": table}, f"{folder}/model.safetensors")
    return str(folder)


def ensemble(kind, folder):
    """An estimator for `raw_reviews`, with toy "vectors", a toy "encoder", or else with neither."""
    texts = [*raw_reviews(60)[0], "a b c d e f g h i j k l m n o p q r s t u v w x y z"]
    if kind == "encoder":
        config = {"model.pretrained": write_bert(folder / "bert", texts, size=4)}
        return LengthTransferClassifier("best", config=config)
    vectors = write_vectors(folder, texts) if kind == "vectors" else "random"
    return LengthTransferClassifier(config={"model.vectors": vectors})


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_bert(folder, texts=(), positions=16, size=32, tokenizer=None):
    """A BERT of three layers with random weights, as a pretraining run leaves it."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = tokenizer or train_wordpiece(texts, 200)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = BertConfig(tokenizer.get_vocab_size(), size, 3, 2, 8, max_positions=positions)
    params = jax.jit(Bert(config).init)(jax.random.key(0), batch_sequences([[1]]))["params"]
    stored.write(folder, config, {"bert": params}, positions)
    return str(folder)


def write_table(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return str(path)


def write_corpus(folder):
    """Three files of sentences that count upwards, so that context gives each word away."""
    folder.mkdir(parents=True)
    words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    random = np.random.default_rng(0)
    for name in "abc":
        starts = random.integers(5, size=150)
        sentences = [" ".join(words[start : start + 6]) + "." for start in starts]
        (folder / f"{name}.txt").write_text("\n".join(sentences))
    return folder


def write_archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_imdb(data_folder, change_test=lambda label: label):
    """Reviews of 20 to 30 words, in which the third gives the label away."""
    random, files = np.random.default_rng(0), {}
    nouns = ["film", "plot", "actor", "scene", "music", "story", "camera", "ending"]
    for split, count in ("train", 120), ("test", 20):
        for index in range(count):
            words = random.choice(nouns, 20 + index % 11).tolist()
            words[2] = ["awful", "superb"][index % 2]
            label = change_test(index % 2) if split == "test" else index % 2
            files[f"aclImdb/{split}/{['neg', 'pos'][label]}/{index}_5.txt"] = " ".join(
                words
            ).encode()
    write_archive(data_folder / "imdb/aclImdb_v1.tar.gz", files)


def predictions(workdir, part="fold_0"):
    record = json.loads((workdir / part / "predictions.json").read_text())
    return {head: np.array(rows) for head, rows in record.items() if head != "format_version"}


def logged(workdir, part="fold_0"):
    """The metrics log, without its timings."""
    lines = (workdir / part / "metrics.jsonl").read_text().splitlines()
    timings = Work().rates()
    return [{k: v for k, v in json.loads(line).items() if k not in timings} for line in lines]
