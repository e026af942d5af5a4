"""Short seeded runs of every model, through the public interface alone.

`test_recorded_runs.py` holds the code to their recorded losses and predictions. After a change
that is meant to move a method's numbers, raise its `version` in `lengthxfer/methods/table.py`
(for pretraining's rows, `ROWS_VERSION` in `lengthxfer/tasks/provenance.py`)
and record its runs again:

    python -m tests.recorded_runs tests/fixtures/recorded_runs.json [RUN ...]
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import lengthxfer
from lengthxfer import main
from lengthxfer.methods.table import METHODS
from lengthxfer.tasks.provenance import ROWS_VERSION
from tests import toys

TRANSFER = toys.SETTINGS | {"train.steps": 8, "train.learning_rate": 10.0}
LONG = {"data.direction": "long_to_short"}
WORDS = {"model.vectors": "random", "model.embedding_size": 4, "model.lstm_size": 4}
WORDS |= {"data.max_length": 24, "train.steps": 6, "train.learning_rate": 0.05}
BERT = toys.BERT_SETTINGS | {"model.tokenizer": "vectors", "train.learning_rate": 0.01}
FINE_TUNING = {"data.max_length": 24, "train.steps": 4, "train.learning_rate": 0.01}
DEMO = {key: value for key, value in TRANSFER.items() if key != "data.name"}

# The shipped config that each run starts from, and its overrides.
RUNS = {
    "letranets": ("demo", TRANSFER | {"train.folds": 2, "train.steps": 16}),
    "letranets, plain path": (
        "demo",
        TRANSFER
        | LONG
        | {"train.fast_path": False, "model.joint_training": False}
        | {"model.stepwise_pretraining": False, "model.vectors": "vectors"},
    ),
    "bagged_cnn": ("demo", DEMO | {"model.name": "bagged_cnn", "model.calibration": "pseudo"}),
    "bagged_cnn on a BERT": (
        "demo",
        TRANSFER
        | LONG
        | {"model.name": "bagged_cnn", "model.pretrained": "bert", "model.tuned_layers": 1},
    ),
    "cnn": (
        "demo",
        TRANSFER | {"model.name": "cnn", "data.labels": "fine", "model.calibration": "pseudo"},
    ),
    "cnnx2": ("demo", TRANSFER | LONG | {"model.name": "cnnx2", "model.vectors": "words.txt"}),
    "ensemble": (
        "demo",
        {"data.name": "mov_ko", "train.folds": 2, "model.name": "ensemble"}
        | {"model.pretrained": "bert", "model.calibration": "unlabeled"},
    ),
    "milnet": ("demo", TRANSFER | LONG | {"model.name": "milnet"}),
    **{
        name: ("demo", TRANSFER | {"model.name": name})
        for name in ("bow", "tfidf", "nbsvm", "scl", "neuscl", "scl_cnn", "neuscl_cnn", "masm_cnn")
    },
    "conv_pool_cnn": ("imdb", WORDS | {"model.name": "conv_pool_cnn", "model.vectors": "vectors"}),
    "lstm": ("imdb", WORDS | {"model.name": "lstm", "model.long_texts": "head_tail"}),
    "encoder_lstm": ("imdb", WORDS | {"model.word_dropout": 0.2, "model.train_embeddings": False}),
    "bert": ("finetune_small_bert", BERT | FINE_TUNING | {"model.conv_pool_layers": 1}),
    "bert in chunks": (
        "finetune_small_bert",
        FINE_TUNING
        | {"model.pretrained": "bert", "model.long_texts": "chunks", "model.chunk_length": 16}
        | {"model.linear_probe": False},
    ),
    "pretraining": (
        "pretrain_small_bert",
        toys.PRETRAINING_SETTINGS | BERT | {"data.name": "corpus", "model.dropout": 0.1},
    ),
    "modern pretraining": (
        "pretrain_modern",
        toys.PRETRAINING_SETTINGS | BERT | {"data.name": "corpus", "model.layers": 2},
    ),
    "estimator, fast": ("fast", DEMO | {"model.stepwise_pretraining": False}),
    "estimator, best": (
        "best",
        {"model.name": "bagged_cnn", "model.pretrained": "bert", "train.steps": 8},
    ),
    "estimator, lstm": ("fast", WORDS | {"model.name": "lstm"}),
}

NOT_RECORDED = ("gradient_norm", "learning_rate")


def write_inputs():
    """Into the current folder."""
    toys.write_reviews(Path("data/clt/naver"))
    toys.write_imdb(Path("data"))
    toys.write_corpus(Path("corpus"))
    words = [*(f"w{index}" for index in range(30)), "좋다", "싫다", "unseen", ".", *toys.TELLING]
    words += [
        "film",
        "plot",
        "actor",
        "scene",
        "music",
        "story",
        "superb",
        "the",
        "and",
        "one",
        "two",
        "three",
        "four",
        "five",
        "six",
    ]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    ids = {token: index for index, token in enumerate([*specials, *words])}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(specials)
    table = np.random.default_rng(0).normal(size=(len(ids), 8)).astype(np.float32)
    Path("vectors").mkdir()
    tokenizer.save("vectors/tokenizer.json")
    safetensors.numpy.save_file({"word_embeddings.weight": table}, "vectors/model.safetensors")
    rows = list(zip(ids, table / 4, strict=True))[10:]
    lines = (f"{word} {' '.join(map(str, vector))}\n" for word, vector in rows)
    Path("words.txt").write_text("".join(lines), "utf-8")
    toys.write_bert(Path("bert"), tokenizer=tokenizer)


def version(name):
    """Of the method that a run trains, or of pretraining's rows."""
    base, overrides = RUNS[name]
    if name.endswith("pretraining"):
        return ROWS_VERSION
    default = {
        "demo": "letranets",
        "fast": "letranets",
        "best": "bagged_cnn",
        "imdb": "encoder_lstm",
    }
    return METHODS[overrides.get("model.name", default.get(base, "bert"))].version


def numbers(name):
    """The training losses of a run, and its predictions for a few texts."""
    base, overrides = RUNS[name]
    if name.startswith("estimator"):
        model = lengthxfer.LengthTransferClassifier(base, class_weight={"bad": 2}, config=overrides)
        model.fit(*toys.raw_reviews(90), unlabeled=toys.raw_reviews(100, 4, seed=1)[0])
        return {"answer": model.predict_proba(toys.raw_reviews(6, 9, seed=2)[0]).ravel().tolist()}
    workdir = Path("runs", name)
    assert main.main([*toys.flags(overrides, base, base={}), f"--workdir={workdir}"]) == 0
    found = {}
    for path in sorted(workdir.rglob("metrics.jsonl")):
        lines = toys.logged(path.parent, "")
        part = path.parent.relative_to(workdir)
        found[f"{part}/loss"] = [line["loss"] for line in lines]
        left_out = NOT_RECORDED if part.name == "pivots" else (*NOT_RECORDED, "validation_loss")
        last = {key: x for key, x in sorted(lines[-1].items()) if key not in left_out}
        found[f"{part}/last"] = [x for x in last.values() if isinstance(x, float)]
    for path in sorted(workdir.rglob("predictions.json")):
        for head, rows in toys.predictions(path.parent, "").items():
            found[f"{path.parent.relative_to(workdir)}/{head}"] = rows[:8].ravel().tolist()
    return found


def record(path, names):
    recorded = json.loads(path.read_text()) if path.exists() else {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"LENGTHXFER_DATA": "data", "LENGTHXFER_CACHE": f"{folder}/cache"}
        write_inputs()
        for name in names or RUNS:
            rounded = {key: np.round(x, 6).tolist() for key, x in numbers(name).items()}
            recorded[name] = {"version": version(name)} | rounded
    lines = (f" {json.dumps(name)}: {json.dumps(run)}" for name, run in recorded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve(), sys.argv[2:])
