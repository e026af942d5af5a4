"""Short seeded runs of LeTraNets, the fast preset and pretraining, by the public interface.

`test_recorded_runs.py` holds the code to their recorded losses and predictions. After a change
that is meant to move a method's numbers, raise its `version` in `lengthxfer/methods/registry.py`
(for pretraining's rows, `ROWS_VERSION` in `lengthxfer/fitting/run_record.py`)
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
from lengthxfer.fitting.run_record import ROWS_VERSION
from lengthxfer.methods.registry import METHODS
from tests import toys

TRANSFER = toys.SETTINGS | {"train.steps": 8, "train.learning_rate": 10.0}
PRETRAINING = toys.PRETRAINING_SETTINGS | {"data.name": "corpus", "model.tokenizer": "vectors"}
PRETRAINING |= {"train.learning_rate": 0.01, "model.dropout": 0.1, "train.dtype": "float32"}

# The shipped config or the preset that each run starts from, and its overrides.
RUNS = {
    "letranets": ("demo", TRANSFER | {"train.folds": 2, "train.steps": 16}),
    "ensemble": ("fast", {"model.vectors": "vectors"}),
    "pretraining": ("pretrain_small_bert", PRETRAINING),
}
TOLERANCE = 2e-4
NOT_RECORDED = ("gradient_norm", "learning_rate", "validation_loss")


def write_inputs():
    """Into the current folder."""
    toys.write_reviews(Path("data/clt/naver"))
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


def version(name):
    """Of the method that a run trains, or of pretraining's rows."""
    return ROWS_VERSION if name == "pretraining" else METHODS[name].version


def numbers(name):
    """The training losses of a run, and its predictions for a few texts."""
    base, overrides = RUNS[name]
    if base == "fast":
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
        last = {key: x for key, x in sorted(lines[-1].items()) if key not in NOT_RECORDED}
        found[f"{part}/last"] = [x for x in last.values() if isinstance(x, float)]
    for path in sorted(workdir.rglob("predictions.json")):
        for head, rows in toys.predictions(path.parent, "").items():
            found[f"{path.parent.relative_to(workdir)}/{head}"] = rows[:8].ravel().tolist()
    return found


def agree(found, recorded):
    pairs = ((x, recorded[key]) for key, x in found.items())
    return found.keys() == recorded.keys() and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, TOLERANCE, TOLERANCE) for a, b in pairs
    )


def updated(recorded, name, found):
    """The entry to record. New numbers need a new version, which marks stored results as stale."""
    entry = {"version": version(name)} | {key: np.round(x, 6).tolist() for key, x in found.items()}
    old = recorded.get(name, {})
    if old.get("version") == entry["version"] and not agree(entry, old):
        sys.exit(f"error: the numbers of {name} have moved; raise its version first")
    return entry


def record(path, names):
    recorded = json.loads(path.read_text()) if path.exists() else {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"LENGTHXFER_DATA": "data", "LENGTHXFER_CACHE": f"{folder}/cache"}
        write_inputs()
        for name in names or RUNS:
            recorded[name] = updated(recorded, name, numbers(name))
    lines = (f" {json.dumps(name)}: {json.dumps(run)}" for name, run in recorded.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve(), sys.argv[2:])
