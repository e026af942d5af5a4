"""Classifies texts with the exported model in this folder.

    from predict import predict
    predict(["A first text.", "A second one."])

Or, with one text to a line: python predict.py < texts.txt
"""

import dataclasses
import functools
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER))  # So that this file can be imported from anywhere.

from lengthxfer.errors import MAX_CHARACTERS, TEXT_TOO_LONG  # noqa: E402
from lengthxfer.inference.classifier import Calibration, Classifier  # noqa: E402
from lengthxfer.inference.ensemble import EnsembleScorer  # noqa: E402
from lengthxfer.inference.pooling import Pooling  # noqa: E402
from lengthxfer.text.marks import MarkedTokens  # noqa: E402
from lengthxfer.text.ngrams import Ngrams  # noqa: E402
from lengthxfer.text.subwords import parse_tokenizer  # noqa: E402
from lengthxfer.text.tokens import SentenceTokens  # noqa: E402

_TOKENS_IN_A_BATCH = 2048


def predict(texts: Iterable[str]) -> list[dict[str, Any]]:
    """Returns each text's number, its label or labels, and the probability of every class."""
    if isinstance(texts, str | bytes):
        raise ValueError("predict takes a list of texts, not one text")
    texts, model = list(texts), _model()
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"text {index} is of type {type(text).__name__}, not str")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"text {index}: {TEXT_TOO_LONG}")
    rows = zip(texts, model.probabilities(texts), strict=True)
    return [{"id": number} | model.describe(*row) for number, row in enumerate(rows, start=1)]


@dataclasses.dataclass(frozen=True)
class _OnnxScorer(EnsembleScorer):
    """Has the graph score the sentences.

    Attributes:
        encoder: Its `cls` and `sep` ids and its `max_length`, if the graph has one.
    """

    session: Any = None
    encoder: dict[str, int] | None = None

    def score(self, sentences: Sequence[np.ndarray], ngrams: Ngrams) -> np.ndarray:
        cuts = np.searchsorted(ngrams.sentence_G, np.arange(1, len(sentences)))
        inputs = {"ngrams": np.split(ngrams.row_G, cuts), "values": np.split(ngrams.value_G, cuts)}
        if self.encoder:
            cls, sep, length = (self.encoder[name] for name in ("cls", "sep", "max_length"))
            subwords = (self.tokens.subwords(each)[: length - 2] for each in sentences)
            ids = [np.r_[cls, each - 1, sep].astype(np.int64) for each in subwords]
            inputs |= {"ids": ids, "mask": [np.ones(len(each), np.float32) for each in ids]}
        batches, logits = list(_batches([len(each) for each in sentences])), []
        for batch in batches:
            padded = {name: _padded([rows[i] for i in batch]) for name, rows in inputs.items()}
            logits += self.session.run(None, padded)
        return np.asarray(np.concatenate(logits)[np.argsort(np.concatenate(batches))])


def _batches(lengths: Sequence[int]) -> Iterator[np.ndarray]:
    """Yields the indices of sentences of about one length."""
    longest_first, start = np.argsort(lengths)[::-1], 0
    while start < len(lengths):
        size = max(1, _TOKENS_IN_A_BATCH // (lengths[longest_first[start]] + 2))
        yield longest_first[start : start + size]
        start += size


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    array = np.zeros((len(rows), max(1, *map(len, rows))), rows[0].dtype)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


@functools.cache
def _model() -> Classifier:
    record = json.loads((FOLDER / "settings.json").read_bytes())
    if (path := FOLDER / "tokenizer.json").exists():
        lexicon = parse_tokenizer(path.read_bytes(), path)
    else:
        lexicon = json.loads((FOLDER / "words.json").read_bytes())
    with np.load(FOLDER / "ngrams.npz") as arrays:
        index = dict(arrays)
    scorer = _OnnxScorer(
        Pooling(**record["pooling"]),
        {"index": index},
        (MarkedTokens if "marks" in record["tokens"] else SentenceTokens)(
            lexicon, **record["tokens"]
        ),
        session=onnxruntime.InferenceSession(FOLDER / "model.onnx"),
        encoder=record["encoder"],
    )
    calibration = record["calibration"] and Calibration(**record["calibration"])
    return Classifier(scorer, about={}, calibration=calibration, **record["model"])


if __name__ == "__main__":
    for answer in predict(line.decode("utf-8-sig") for line in sys.stdin.buffer):
        print(json.dumps(answer))
