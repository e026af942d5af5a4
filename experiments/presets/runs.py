"""The presets on one task of the suite, trained as the estimator trains them."""

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from ml_collections import ConfigDict

from experiments.common.configs import changed
from experiments.common.training import cached
from experiments.presets import suite
from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from lengthxfer.data.splits import LabelledTexts
from lengthxfer.fitting import names_alone, presets
from lengthxfer.fitting.fit import fit
from lengthxfer.inference.classifier import Classifier
from lengthxfer.methods import backbones, ensemble, views
from lengthxfer.pretrained.frozen import FrozenBert
from lengthxfer.pretrained.vectors import SubwordVectors
from lengthxfer.text.segments import Segmenter
from lengthxfer.text.tokens import SentenceTokens
from lengthxfer.training.compilation_cache import keep_compiled_programs

SEEDS = range(3)
TARGET_LABELS = (20, 80, 320)


def preset_config(preset: str, name: str, direction: str) -> ConfigDict:
    """Returns what the command chooses for a task, when it is given unlabelled texts."""
    config = presets.preset_config(preset, direction, {"model.calibration": "unlabeled"})
    presets.choose_weights(config, preset, (), is_english=name not in suite.NOT_ENGLISH)
    return config


def train(
    config: ConfigDict,
    name: str,
    labelled: LabelledTexts,
    pool: Sequence[str],
    target: LabelledTexts | None = None,
    *,
    seed: int = 0,
    ordinal: bool | None = False,
    names: Sequence[str] | None = None,
) -> Classifier:
    """Trains with the suite's `names` of the classes, or others. It needs no labelled text."""
    keep_compiled_programs()
    labels, classes = labelled.labels.tolist(), None
    if labelled.labels.ndim > 1:
        labels, classes = list(map(np.flatnonzero, labels)), list(range(len(labels[0])))
    known = (target.texts, target.labels.tolist()) if target else ((), ())
    named = dict(enumerate(suite.NAMES.get(name, ()) if names is None else names))
    named = {x: words for x, words in named.items() if x in labels or not labels}
    own = OwnTexts(labelled.texts, labels, pool, *known, classes=classes, descriptions=named)
    config, segmenter = changed(config, {"seed": seed}), suite.segmenter(name)
    with _reading_once(), tempfile.TemporaryDirectory() as folder:
        if not labels:
            bare = dataclasses.replace(names_alone.names_as_splits(own), segmenter=segmenter)
            own = names_alone.with_labelled_texts(own, config, bare)
            length = config.data.direction.split("_to_")[1]
            config.data.direction = f"{length}_to_{length}"
        splits, _ = split_own_texts(own, seed=seed, ordinal=ordinal)
        model = fit(config, dataclasses.replace(splits, segmenter=segmenter), folder)
    return model if labels else names_alone.less_sure(model)


def probabilities(model: Classifier, name: str, texts: Sequence[str]) -> np.ndarray:
    with _reading_once():
        return model.probabilities(list(map(suite.segmenter(name), texts)))


def is_right(model: Classifier, name: str, scored: LabelledTexts) -> np.ndarray:
    predicted = probabilities(model, name, scored.texts).argmax(axis=1)
    return np.array(model.classes)[predicted] == scored.labels


@cached("suite_presets")
def accuracies(config: ConfigDict, name: str) -> dict[str, Any]:
    """Scores on test: with all labels, with 100, and without the pool."""
    task = suite.load(name, config.data.direction, "test")
    models = [train(config, name, task.labelled, task.pool.texts, seed=x) for x in SEEDS]
    right = [is_right(model, name, task.scored) for model in models]
    few = (train(config, name, suite.draw(task.labelled, 100, x), task.pool.texts) for x in SEEDS)
    alone = train(changed(config, {"model.calibration": "none"}), name, task.labelled, [])
    right_alone = is_right(alone, name, task.scored)
    return {
        "all": np.mean(right, axis=1),
        "by text": np.mean(right, axis=0),
        "100": [is_right(model, name, task.scored).mean() for model in few],
        "no pool": right_alone.mean(),
        "no pool by share": [suite.at_share(right_alone, task, x) for x in suite.SHARES],
        "validation": models[0].history.stages[0]["validation_accuracy"],
        "confidence": probabilities(models[0], name, task.scored.texts).max(axis=1).mean(),
    }


@cached("suite_shares")
def under_other_shares(config: ConfigDict, name: str) -> dict[str, Any]:
    """Thins the pool to other class shares, and weights the test texts to the same."""
    task = suite.load(name, config.data.direction, "test")
    scores: dict[str, list[float]] = {"none": [], "given": []}
    for share in None, *suite.SHARES:
        pool = suite.thinned(task.pool, share)
        counts = np.bincount(pool.labels, minlength=task.labelled.labels.max() + 1).tolist()
        for key, shares in {"none": (), "given": tuple(counts)}.items():
            told = changed(config, {"model.target_shares": shares})
            model = train(told, name, task.labelled, pool.texts)
            scores[key].append(suite.at_share(is_right(model, name, task.scored), task, share))
    return scores


@cached("suite_target_labels")
def with_target_labels(config: ConfigDict, name: str, count: int) -> dict[str, Any]:
    """Labels some texts of the pool. Returns test scores, and what `train` would have reported."""
    task = suite.load(name, config.data.direction, "test")
    scores: dict[str, list[float]] = {"test": [], "reported": [], "covered": []}
    for seed in SEEDS:
        target = suite.draw(task.pool, count, seed)
        model = train(config, name, task.labelled, task.pool.texts, target, seed=seed)
        report, accuracy = (
            model.about["target_validation"],
            is_right(model, name, task.scored).mean(),
        )
        scores["test"].append(accuracy)
        scores["reported"].append(report["accuracy"])
        scores["covered"].append(float(report["interval"][0] <= accuracy <= report["interval"][1]))
    return scores


_RESULTS: dict[Any, Any] = {}


@contextlib.contextmanager
def _reading_once() -> Iterator[None]:
    """Remembers weights, sentences and tokens between hundreds of fits. It changes no result."""

    def remembered(function: Any, key: Any = lambda *arguments: arguments) -> Any:
        def call(*arguments: Any) -> Any:
            if (name := (function, key(*arguments))) not in _RESULTS:
                _RESULTS[name] = function(*arguments)
            return _RESULTS[name]

        return call

    def encode(tokens: SentenceTokens, texts: Sequence[Any], every=SentenceTokens.encode) -> Any:
        known = _RESULTS.setdefault(id(tokens.lexicon), {})
        keys = [text if isinstance(text, str) else tuple(text) for text in texts]
        if new := list(set(keys).difference(known)):
            known.update(zip(new, every(tokens, new), strict=True))
        return [known[key] for key in keys]

    def segments(segmenter: Segmenter, text: Any, cut=remembered(Segmenter.__call__)) -> Any:  # noqa: B008
        return cut(segmenter, text) if isinstance(text, str) else text

    by_sample = functools.partial(remembered, key=lambda table, size: (table[:9].tobytes(), size))
    with (
        mock.patch.object(SentenceTokens, "encode", encode),
        mock.patch.object(Segmenter, "__call__", segments),
        mock.patch.object(SubwordVectors, "table", remembered(SubwordVectors.table)),
        mock.patch.object(SubwordVectors, "checksums", remembered(SubwordVectors.checksums)),
        mock.patch.object(ensemble, "open_vectors", remembered(ensemble.open_vectors)),
        mock.patch.object(views, "reduce_table", by_sample(views.reduce_table)),
        mock.patch.object(
            FrozenBert, "on_device", remembered(FrozenBert.on_device, lambda x, _: x)
        ),
        mock.patch.object(backbones, "load_pretrained", remembered(backbones.load_pretrained)),
    ):
        yield
