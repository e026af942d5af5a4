"""Classifies texts with the exported model in this folder.

    from predict import predict
    predict(["A first text.", "A second one."])

The export of a BERT has `embed`, which returns an array of vectors.
With one text to a line, you can also run: python predict.py < texts.txt
"""

import dataclasses
import functools
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER))  # So that this file can be imported from anywhere.

from lengthxfer.errors import MAX_CHARACTERS, TEXT_TOO_LONG  # noqa: E402
from lengthxfer.evaluation.predictions import PREDICTION, Predictions, softmax  # noqa: E402
from lengthxfer.inference.classifier import Calibration, Classifier, Scorer  # noqa: E402
from lengthxfer.inference.ensemble import EnsembleScorer  # noqa: E402
from lengthxfer.inference.pooling import Pooling  # noqa: E402
from lengthxfer.text.marks import MarkedTokens  # noqa: E402
from lengthxfer.text.ngrams import Ngrams  # noqa: E402
from lengthxfer.text.subwords import parse_tokenizer, token_ids  # noqa: E402
from lengthxfer.text.tokens import SentenceTokens, SequenceTokens  # noqa: E402
from lengthxfer.text.words import normalise  # noqa: E402

_SETTINGS = json.loads((FOLDER / "settings.json").read_bytes())
_TOKENS_IN_A_BATCH = 2048


def predict(texts: Iterable[str]) -> list[dict[str, Any]]:
    """Returns each text's number, its label or labels, and the probability of every class."""
    if "model" not in _SETTINGS:
        raise ValueError("this export is an encoder, which has embed but no predict")
    texts, model = _checked(texts), _model()
    rows = zip(texts, model.probabilities(texts), strict=True)
    return [{"id": number} | model.describe(*row) for number, row in enumerate(rows, start=1)]


def embed(texts: Iterable[str]) -> np.ndarray:
    """Returns float32 [texts, hidden size]: the mean of each text's last states."""
    if "pooling" in _SETTINGS:
        raise ValueError("this export is a preset's model, which has predict but no embed")
    tokens = _tokens()
    whole = dataclasses.replace(tokens, max_length=tokens.chunk_length or tokens.max_length)
    ids = token_ids(tokens.lexicon, list(map(normalise, _checked(texts))))
    return _weighted_means("vectors", list(map(whole.windows, ids))).astype(np.float32)


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise ValueError("give a list of texts, not one text")
    for index, text in enumerate(texts := list(texts)):
        if not isinstance(text, str):
            raise ValueError(f"text {index} is of type {type(text).__name__}, not str")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"text {index}: {TEXT_TOO_LONG}")
    return texts


class _BertScorer(Scorer):
    """Averages the logits of a text's windows, each of which may be a run of chunks."""

    def predict(self, texts: Sequence[Any], *, all_heads: bool = False) -> Predictions:
        tokens = _tokens()
        windows, step = (
            list(map(tokens.windows, tokens.encode(texts))),
            tokens.chunk_length or tokens.max_length,
        )
        chunks = [np.split(row, range(step, len(row), step)) for each in windows for row in each]
        by_text = np.split(
            _weighted_means("logits", chunks), np.cumsum(list(map(len, windows)))[:-1]
        )
        return Predictions({PREDICTION: softmax(np.array([x.mean(axis=0) for x in by_text]))})


class _EnsembleScorer(EnsembleScorer):
    def score(self, sentences: Sequence[np.ndarray], ngrams: Ngrams) -> np.ndarray:
        cuts = np.searchsorted(ngrams.sentence_G, np.arange(1, len(sentences)))
        inputs = {"ngrams": np.split(ngrams.row_G, cuts), "values": np.split(ngrams.value_G, cuts)}
        if encoder := _SETTINGS["encoder"]:
            subwords = (self.tokens.subwords(x)[: encoder["max_length"] - 2] for x in sentences)
            inputs["ids"] = [np.r_[encoder["cls"], x - 1, encoder["sep"]] for x in subwords]
        return _run("logits", inputs)


def _weighted_means(output: str, groups: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Averages an output over each group's rows of ids, by their lengths."""
    found = iter(_run(output, {"ids": [row for rows in groups for row in rows]}))
    return np.array([np.average([next(found) for _ in x], 0, list(map(len, x))) for x in groups])


def _run(output: str, inputs: dict[str, list[np.ndarray]]) -> np.ndarray:
    """Runs the graph on rows of one length at a time. Only n-grams may be padded."""
    lengths = np.array([len(row) for row in inputs["ids" if "ids" in inputs else "ngrams"]], int)
    found: dict[int, np.ndarray] = {}
    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        for batch in np.array_split(
            members, min(len(members), 1 + len(members) * length // _TOKENS_IN_A_BATCH)
        ):
            rows = {name: _padded([each[i] for i in batch]) for name, each in inputs.items()}
            found.update(zip(batch, _session().run([output], rows)[0], strict=True))
    return np.array([found[index] for index in range(len(lengths))])


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    array = np.zeros(
        (len(rows), max(1, *map(len, rows))), "i8" if rows[0].dtype.kind == "i" else "f4"
    )
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


@functools.cache
def _session() -> Any:
    return onnxruntime.InferenceSession(FOLDER / "model.onnx")


@functools.cache
def _tokens() -> Any:
    if (path := FOLDER / "tokenizer.json").exists():
        lexicon = parse_tokenizer(path.read_bytes(), path)
    else:
        lexicon = json.loads((FOLDER / "words.json").read_bytes())
    of_sentences = MarkedTokens if "marks" in _SETTINGS["tokens"] else SentenceTokens
    kind = of_sentences if "pooling" in _SETTINGS else SequenceTokens
    return kind(lexicon, **_SETTINGS["tokens"])


@functools.cache
def _model() -> Classifier:
    scorer: Scorer = _BertScorer()
    if "pooling" in _SETTINGS:
        with np.load(FOLDER / "ngrams.npz") as arrays:
            scorer = _EnsembleScorer(
                Pooling(**_SETTINGS["pooling"]), {"index": dict(arrays)}, _tokens()
            )
    calibration = _SETTINGS["calibration"] and Calibration(**_SETTINGS["calibration"])
    return Classifier(scorer, about={}, calibration=calibration, **_SETTINGS["model"])


if __name__ == "__main__":
    lines = [line.decode("utf-8-sig") for line in sys.stdin.buffer]
    for answer in predict(lines) if "model" in _SETTINGS else embed(lines).tolist():
        print(json.dumps(answer))
