"""What a user would otherwise pick, on one task of the suite, with the same unlabelled texts."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from sklearn.preprocessing import normalize

from experiments.common.configs import changed
from experiments.common.training import cached
from experiments.presets import suite
from experiments.presets.runs import SEEDS
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.methods.backbones import BertBackbone
from lengthxfer.methods.baselines.linear import logistic_regression, tfidf_classifier
from lengthxfer.text.words import normalise, split_words
from lengthxfer.training.compilation_cache import keep_compiled_programs

TITLES = {
    "constant": "Best constant answer",
    "fasttext": "fastText",
    "ngrams": "N-grams",
    "ngrams centred": "N-grams, centred",
    "encoder": "Sentence encoder",
    "encoder centred": "Sentence encoder, centred",
    "both": "Both, centred and added",
}


@cached("suite_peers")
def accuracies(config: ConfigDict, name: str) -> dict[str, Any]:
    """Scores on test. `config` is the `fast` preset's, whose vectors name the sentence encoder."""
    task = suite.load(name, config.data.direction, "test")
    every = task.labelled.texts + task.pool.texts + task.scored.texts
    embeddings = dict(zip(every, embed(config, name, every), strict=True))

    def embedded(texts: Sequence[str]) -> np.ndarray:
        return np.array([embeddings[text] for text in texts])

    def right(labelled: LabelledTexts, shares: Sequence[float | None]) -> list[dict[str, Any]]:
        """Tells which test texts each peer gets right, under each of some pools."""
        ngrams = tfidf_classifier().fit(labelled.texts, labelled.labels)
        encoder = logistic_regression(10, max_iter=1000)
        encoder.fit(embedded(labelled.texts), labelled.labels)
        texts, found = task.scored.texts + task.pool.texts, []
        scores = {
            "ngrams": np.log(ngrams.predict_proba(texts)),
            "encoder": np.log(encoder.predict_proba(embedded(texts))),
        }
        scores = {peer: x - x.mean(axis=1, keepdims=True) for peer, x in scores.items()}
        for share in shares:
            kept = set(suite.thinned(task.pool, share).texts)
            is_pool = np.array(
                [False] * len(task.scored.texts) + [x in kept for x in task.pool.texts]
            )
            centre = functools.partial(_centred, is_pool_N=is_pool, labels=labelled.labels)
            centred = {f"{peer} centred": centre(x) for peer, x in scores.items()}
            every = scores | centred | {"both": centre(sum(centred.values()))}
            predicted = {k: ngrams.classes_[x.argmax(axis=1)] for k, x in every.items()}
            found.append(
                {k: x[: len(task.scored.texts)] == task.scored.labels for k, x in predicted.items()}
            )
        found[0]["constant"] = task.scored.labels == np.bincount(task.scored.labels).argmax()
        return found

    usual, *skewed = right(task.labelled, [None, *suite.SHARES])
    few = [right(suite.draw(task.labelled, 100, seed), [None])[0] for seed in SEEDS]
    scores: dict[str, Any] = {f"{peer} by text": x.astype(int) for peer, x in usual.items()}
    scores |= {f"{peer} 100": [each[peer].mean() for each in few] for peer in usual}
    for peer in skewed[1]:
        pairs = zip(skewed, suite.SHARES, strict=True)
        scores[f"{peer} by share"] = [suite.at_share(x[peer], task, share) for x, share in pairs]
    return scores


@cached("suite_fasttext")
def fasttext_accuracies(config: ConfigDict, name: str) -> dict[str, Any]:
    """Scores fastText on test. It alone of the peers has a seed."""
    task = suite.load(name, config.data.direction, "test")

    def right(labelled: LabelledTexts, seed: int) -> np.ndarray:
        return _fasttext(labelled, task.scored.texts, seed) == task.scored.labels

    every = [right(task.labelled, seed) for seed in SEEDS]
    few = [right(suite.draw(task.labelled, 100, seed), seed) for seed in SEEDS]
    return {
        "fasttext by seed": np.mean(every, axis=1),
        "fasttext by text": np.mean(every, axis=0),
        "fasttext 100": np.mean(few, axis=1),
    }


def _centred(scores_NxC: np.ndarray, is_pool_N: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Standardises each class's score on the pool. Two classes are cut at the source's share."""
    pool_PxC = scores_NxC[is_pool_N]
    centre_C = pool_PxC.mean(axis=0)
    if len(centre_C) == 2:
        cut = np.quantile(pool_PxC[:, 1], np.mean(labels == labels.min()))
        centre_C = np.array([-cut, cut])
    return (scores_NxC - centre_C) / pool_PxC.std(axis=0)


def embed(config: ConfigDict, name: str, texts: Sequence[str]) -> np.ndarray:
    """Embeds as sentence-transformers does: the mean state of the first 256 or 128 tokens."""
    keep_compiled_programs()
    segmenter, most = suite.segmenter(name), 126 if name in suite.NOT_ENGLISH else 254
    encoder = BertBackbone(changed(config, {"model.pretrained": config.model.vectors}), segmenter)
    whole = [[" ".join(segmenter(normalise(text).strip()))] for text in texts]
    ids = [each[:most] for (each,) in encoder.tokens.encode(whole)]
    params = encoder.frozen.on_device(encoder.frozen_params)
    return normalize(encoder.frozen.mean_states(params, ids, encoder.cache))


def _fasttext(labelled: LabelledTexts, texts: Sequence[str], seed: int) -> np.ndarray:
    """Trains with the settings that its tutorial arrives at, and no pretrained vectors."""
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        rows = zip(labelled.labels, labelled.texts, strict=True)
        lines = [f"__label__{label} {' '.join(split_words(text))}\n" for label, text in rows]
        shuffled = np.random.default_rng(seed).permutation(np.array(lines, object))
        Path(folder, "train.txt").write_text("".join(shuffled), "utf-8")
        settings = {"lr": 1.0, "epoch": 25, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
        model = fasttext.train_supervised(
            f"{folder}/train.txt", thread=1, verbose=0, seed=seed, **settings
        )
    labels, _ = model.predict([" ".join(split_words(text)) for text in texts])
    return np.array([int(each[0].removeprefix("__label__")) for each in labels])
