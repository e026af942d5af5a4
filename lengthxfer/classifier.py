"""The scikit-learn estimator."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lengthxfer import migrations
from lengthxfer.data import arrays
from lengthxfer.data.classes import class_names
from lengthxfer.data.own_splits import ClassWeights
from lengthxfer.errors import UserError
from lengthxfer.evaluation.predictions import (
    blank_answer,
    confidences,
    is_right,
    log_odds,
    predicted_labels,
    to_label_next,
)
from lengthxfer.evaluation.scorecard import Scorecard
from lengthxfer.export.onnx_folder import export_onnx
from lengthxfer.inference import folder
from lengthxfer.inference.classifier import Classifier
from lengthxfer.keys import POSITIVE, PROBABILITY
from lengthxfer.text.words import is_blank

__all__ = ["LengthTransferClassifier", "load"]


class LengthTransferClassifier(ClassifierMixin, BaseEstimator):
    """Trains on labelled texts of one length, and classifies texts of any.

    Texts come as a list, an array, a pandas column, or a table of one column. Bad input
    raises a `ValueError`.

    Args:
        preset: "fast" reads n-grams and token vectors; "best" adds a pretrained transformer.
        direction: "short_to_long" or "long_to_short". None decides from the lengths.
        language: "english", or any other for the multilingual model. None decides from the texts.
        class_weight: "balanced", or weights by label.
        random_state: The seed, or a generator to draw it from.
        config: Config overrides by dotted key, such as `{"model.name": "letranets"}`.
        multi_label: Each of `y` is a list of labels. An indicator matrix needs no declaring,
            unless each of its rows has one label: then each answer has one too.
        ordinal: Whether the labels are ratings. None decides from the labels and the texts.

    Attributes:
        classes_: The labels, sorted, in the order of `predict_proba`'s columns. For an
            indicator matrix, its columns' names or numbers.
        about_: The resolved `config`, and the `validation` scores beside two baselines.
    """

    def __init__(
        self,
        preset: str = "fast",
        *,
        direction: str | None = None,
        language: str | None = None,
        class_weight: ClassWeights = None,
        random_state: int | np.random.RandomState | None = 0,
        config: Mapping[str, Any] | None = None,
        multi_label: bool = False,
        ordinal: bool | None = None,
    ) -> None:
        self.preset = preset
        self.direction = direction
        self.language = language
        self.class_weight = class_weight
        self.random_state = random_state
        self.config = config
        self.multi_label = multi_label
        self.ordinal = ordinal

    def fit(
        self,
        X: Iterable[str] | None = None,
        y: Iterable[Any] | None = None,
        unlabeled: Iterable[str] | None = None,
        *,
        target_labeled: tuple[Iterable[str], Iterable[Any]] | None = None,
        sample_weight: Iterable[float] | None = None,
        labels: Iterable[Any] | Mapping[Any, str] | None = None,
    ) -> Self:
        """Trains on the texts `X` and their labels `y`.

        Args:
            unlabeled: Texts like those that you will classify. The model is adapted to them.
            target_labeled: A few such texts, and their labels. They calibrate the model, and train
                the presets' too. `about_["target_validation"]` has the cross-validated accuracy.
            sample_weight: For each text of `X`. Only their ratios matter, and 0 leaves a text out.
            labels: The labels' names, or a description for each. Without `y`, the model learns
                from these and the texts alone, and has no validation score.
        """
        if labels is not None and y is None:
            unlabeled = [
                x for each in (X, unlabeled) if each is not None for x in arrays.texts(each)
            ]
            X, y = [], []
        own = arrays.own_texts(X, y, unlabeled, target_labeled, sample_weight, self.multi_label)
        own = dataclasses.replace(own, descriptions=arrays.descriptions(labels))

        # Late: a loaded model needs nothing that trains.
        from lengthxfer.fitting import own_texts

        plan = own_texts.plan(
            own,
            preset=self.preset,
            direction=self.direction,
            language=self.language,
            class_weight=self.class_weight,
            seed=_seed(self.random_state),
            ordinal=bool(self.ordinal) if own.one_hot else self.ordinal,
            # NumPy's numbers, as a grid search gives them, become Python's.
            overrides={key: np.asarray(x).tolist() for key, x in (self.config or {}).items()},
        )
        # The caller's global settings are for its own pipelines, and would break ours.
        usual = config_context(enable_metadata_routing=False, transform_output="default")
        with usual, own_texts.fitted(plan) as model:
            if not plan.from_names:
                own_texts.add_report(model, plan.splits)
        if own.one_hot:
            model.about["one_hot"] = own.one_hot
        self._adopt(model.for_serving())
        for warning in [*plan.warnings, *model.about["warnings"]]:
            warnings.warn(warning, stacklevel=2)
        return self

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Returns [texts, classes]. A blank text gets the training class prior, and a warning."""
        check_is_fitted(self)
        texts = arrays.texts(X)
        if blank := sum(map(is_blank, texts)):
            answer = blank_answer(multi_label=self._model.multi_label)
            warnings.warn(f"{blank} blank texts get {answer}", stacklevel=2)
        return self._as_columns(self._model.probabilities(texts))

    @available_if(lambda self: self._answers_with_a_matrix())
    def decision_function(self, X: Iterable[str]) -> np.ndarray:
        """Returns log-odds [texts, classes]. Scorers take two columns of probabilities for one."""
        return log_odds(self.predict_proba(X).astype(float))

    def predict(self, X: Iterable[str], *, min_confidence: float | None = None) -> np.ndarray:
        """Returns the likeliest label of each text or, if `y` held sets, an indicator matrix.

        With `min_confidence` it is an array of objects, and has None for each less likely answer.
        """
        probabilities, multi_label = self.predict_proba(X), self._model.multi_label
        labels = predicted_labels(probabilities, multi_label=multi_label)
        answers = (
            np.eye(len(self.classes_), dtype=int) if "one_hot" in self.about_ else self.classes_
        )
        labels = labels.astype(int) if multi_label else np.asarray(answers[labels])
        if min_confidence is not None:
            PROBABILITY.check("min_confidence", min_confidence)
            labels = labels.astype(object)
            labels[confidences(probabilities, multi_label=multi_label) < min_confidence] = None
        return labels

    def predict_rating(self, X: Iterable[str]) -> np.ndarray:
        """Returns the expected rating of each text."""
        probabilities = self.predict_proba(X)
        if not self._model.ratings:
            raise UserError("this model's classes are no ratings; fit it with ordinal=True")
        return np.asarray(probabilities @ self._as_columns(np.array([self._model.ratings]))[0])

    def least_sure(self, X: Iterable[str], count: int) -> np.ndarray:
        """Returns the indices of the texts to label next, without blank ones and copies."""
        check_is_fitted(self)
        POSITIVE.check("count", count)
        texts, model = arrays.texts(X), self._model
        sureness = confidences(model.probabilities(texts), multi_label=model.multi_label)
        return np.array(to_label_next(texts, sureness.tolist(), count), int)

    def score(self, X: Iterable[str], y: Iterable[Any], sample_weight: Any = None) -> float:
        """Returns the accuracy. Labels match the classes as they do in `lengthxfer evaluate`."""
        _, probabilities, true = self._predicted_and_true(X, y)
        weights = None if sample_weight is None else arrays.sample_weights(sample_weight, len(true))
        return float(np.average(is_right(probabilities, true), weights=weights))

    def evaluate(self, X: Iterable[str], y: Iterable[Any]) -> dict[str, Any]:
        """Returns what `lengthxfer evaluate --json` prints, and the indices of the `mistakes`.

        The most confident mistakes come first.
        """
        texts, probabilities, true = self._predicted_and_true(X, y)
        if (true < 0).any():
            raise UserError(f"the label of text {np.argwhere(true < 0)[0, 0]} is none of classes_")
        model = self._model
        names, multi_label = class_names(model.classes), model.multi_label
        card = Scorecard(names, multi_label=multi_label, ratings=model.ratings)
        right = card.add(true.astype(bool) if multi_label else true, probabilities, texts)
        order = np.argsort(-confidences(probabilities, multi_label=multi_label), kind="stable")
        return card.scores() | {"mistakes": order[~right[order]].tolist()}

    def explain(self, X: Iterable[str]) -> list[dict[str, Any]]:
        """Returns each text's `label` or `labels`, `probabilities` and `sentences`.

        A sentence has the first two of those, and `start`, `end`, `text` and `weight`.
        """
        check_is_fitted(self)
        return list(self._model.explain(arrays.texts(X)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the folder that `lengthxfer.load` and the `lengthxfer` command read."""
        check_is_fitted(self)
        folder.save(self._model, path, overwrite=overwrite)

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the folder for ONNX Runtime that `lengthxfer export --format onnx` writes."""
        check_is_fitted(self)
        export_onnx(self._model, path, overwrite=overwrite)

    def _predicted_and_true(self, X: Any, y: Any) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Returns the texts, their probabilities and their labels' numbers; -1 if unknown."""
        check_is_fitted(self)
        texts, model = arrays.texts(X), self._model
        y = arrays.from_one_hot(y, self.about_["one_hot"]) if "one_hot" in self.about_ else y
        true = arrays.numbered(y, model.classes, multi_label=model.multi_label)
        if not 0 < len(texts) == len(true):
            raise UserError(f"there are {len(texts)} texts but {len(true)} labels")
        return texts, model.probabilities(texts), true

    def _adopt(self, model: Classifier) -> Self:
        # scikit-learn wants sorted classes. A model that no estimator trained keeps its order.
        is_sorted = "estimator" in model.about and not model.multi_label
        columns = np.argsort(model.classes) if is_sorted else np.arange(len(model.classes))
        classes = model.about.get("one_hot") or [model.classes[i] for i in columns]
        numbers = {label: number for number, label in enumerate(model.classes)}
        self._model, self._columns = model, [numbers.get(label, -1) for label in classes]
        self.classes_, self.about_ = np.array(classes), model.about
        return self

    def _as_columns(self, values_NxC: np.ndarray) -> np.ndarray:
        """Puts values in the order of `classes_`. A one-hot column without a text gets 0."""
        return np.pad(values_NxC, [(0, 0), (0, 1)])[:, self._columns]

    def _answers_with_a_matrix(self) -> bool:
        return self._model.multi_label or "one_hot" in self.about_

    def __getstate__(self) -> dict[str, Any]:
        """Returns the state with the model as its saved files, which later releases can open."""
        files = folder.to_files(self._model) if hasattr(self, "_model") else None
        public = {key: x for key, x in vars(self).items() if key not in ("_model", "_columns")}
        return public | {"_files": files, "_version": migrations.PICKLE.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_version", 1)
        self.__dict__.update(migrations.PICKLE.upgraded(state, version, "the pickle"))
        if files := self.__dict__.pop("_files"):
            self._adopt(folder.from_files(files.__getitem__, Path("the pickle")))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def load(path: str | os.PathLike[str]) -> LengthTransferClassifier:
    """Returns a fitted classifier from a saved model's folder."""
    model = folder.load(path)
    arguments = model.about.get("estimator", {})  # A task's model has none.
    if isinstance(arguments.get("class_weight"), list):
        arguments = arguments | {"class_weight": dict(arguments["class_weight"])}
    return LengthTransferClassifier(**arguments)._adopt(model)


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(random_state or 0)
