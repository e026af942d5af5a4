"""The scikit-learn estimator."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from lengthxfer.data.classes import class_finder
from lengthxfer.data.own_splits import ClassWeights
from lengthxfer.errors import MAX_CHARACTERS, TEXT_TOO_LONG, UserError
from lengthxfer.inference import folder
from lengthxfer.inference.model import TrainedModel
from lengthxfer.text.sentences import is_blank

__all__ = ["LengthTransferClassifier", "load"]


class LengthTransferClassifier(ClassifierMixin, BaseEstimator):
    """Trains on labelled texts of one length, and classifies texts of any.

    Texts come as a list, an array, a pandas column, or a table of one column. Bad input
    raises a `ValueError`.

    Args:
        preset: "fast" is LeTraNets on a CNN; "best" reads with a pretrained transformer.
        direction: "short_to_long" or "long_to_short". None decides from the lengths.
        language: "english", or any other for the multilingual model. None decides from the texts.
        class_weight: "balanced", or weights by label.
        random_state: The seed, or a generator to draw it from.
        config: Config overrides by dotted key, such as `{"train.epochs": 3}`.

    Attributes:
        classes_: The labels, sorted, in the order of `predict_proba`'s columns.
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
    ) -> None:
        self.preset = preset
        self.direction = direction
        self.language = language
        self.class_weight = class_weight
        self.random_state = random_state
        self.config = config

    def fit(
        self, X: Iterable[str], y: Iterable[Any], unlabeled: Iterable[str] | None = None
    ) -> Self:
        """Trains on the texts `X` and their labels `y`.

        `unlabeled` are texts like those that you will classify. They decide the direction, and
        calibrate the model.
        """
        texts, labels = _texts(X), _labels(y)
        if len(texts) != len(labels):
            raise UserError(f"there are {len(texts)} texts but {len(labels)} labels")
        kept = [index for index, text in enumerate(texts) if not is_blank(text)]
        if blank := len(texts) - len(kept):
            warnings.warn(f"skipped {blank} blank texts", stacklevel=2)
        others = [] if unlabeled is None else [x for x in _texts(unlabeled) if not is_blank(x)]
        texts, labels = [texts[i] for i in kept], [labels[i] for i in kept]

        # Late: a loaded model needs nothing that trains.
        from lengthxfer.fitting import own_texts, validation

        plan = own_texts.plan(
            texts,
            labels,
            others,
            preset=self.preset,
            direction=self.direction,
            language=self.language,
            class_weight=self.class_weight,
            seed=_seed(self.random_state),
            # NumPy's numbers, as a grid search gives them, become Python's.
            overrides={key: np.asarray(x).tolist() for key, x in (self.config or {}).items()},
        )
        with own_texts.fitted(plan) as model:
            validation.add_report(model, plan.splits)
        self._adopt(dataclasses.replace(model, network=model.network.for_serving()))
        for warning in [*plan.warnings, *model.about["warnings"]]:
            warnings.warn(warning, stacklevel=2)
        return self

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Returns [texts, classes]. A blank text gets the training class prior, and a warning."""
        check_is_fitted(self)
        texts = _texts(X)
        if blank := sum(map(is_blank, texts)):
            warnings.warn(f"{blank} blank texts get the commonest training class", stacklevel=2)
        return self._model.probabilities(texts)[:, self._columns]

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """Returns the likeliest label of each text."""
        columns = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[columns])

    def score(self, X: Iterable[str], y: Iterable[Any], sample_weight: Any = None) -> float:
        """Returns the accuracy. Labels match the classes as they do in `lengthxfer evaluate`."""
        predicted, number_of = self.predict_proba(X).argmax(axis=1), class_finder(self.classes_)
        true = [number_of(label) for label in _labels(y)]
        true_or_unknown = [-1 if number is None else number for number in true]
        return float(accuracy_score(true_or_unknown, predicted, sample_weight=sample_weight))

    def explain(self, X: Iterable[str]) -> list[dict[str, Any]]:
        """Returns each text's `label`, `probabilities` and `sentences`.

        A sentence has `start`, `end`, `text`, `label`, `probabilities` and `weight`.
        """
        check_is_fitted(self)
        return list(self._model.explain(_texts(X)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the folder that `lengthxfer.load` and the `lengthxfer` command read."""
        check_is_fitted(self)
        folder.save(self._model, path, overwrite=overwrite)

    def _adopt(self, model: TrainedModel) -> Self:
        # scikit-learn wants sorted classes. A model of the first format keeps its own order.
        is_sorted = "estimator" in model.about
        columns = np.argsort(model.classes) if is_sorted else np.arange(len(model.classes))
        self._model, self._columns = model, columns
        self.classes_, self.about_ = np.array(model.classes)[columns], model.about
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Returns the state with the model as its saved files, which later releases can open."""
        files = folder.to_files(self._model) if hasattr(self, "_model") else None
        public = {key: x for key, x in vars(self).items() if key not in ("_model", "_columns")}
        return public | {"_files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(type(self)()) | state)  # Newer arguments keep their defaults.
        if files := self.__dict__.pop("_files"):
            self._adopt(folder.from_files(files.__getitem__, Path("the pickle")))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def load(path: str | os.PathLike[str]) -> LengthTransferClassifier:
    """Returns a fitted classifier from a saved model's folder."""
    model = folder.load(path)
    config = model.about.get("config", {})
    has_encoder = config.get("task") == "transfer" and config["model"]["pretrained"]
    # A task's model, or one of the first format, doesn't state its arguments.
    arguments = model.about.get("estimator", {"preset": "best" if has_encoder else "fast"})
    if isinstance(arguments.get("class_weight"), list):
        arguments = arguments | {"class_weight": dict(arguments["class_weight"])}
    return LengthTransferClassifier(**arguments)._adopt(model)


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(random_state or 0)


def _column(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise UserError(
            f"the {name} must be a list, an array or a column, not {type(values).__name__}"
        )
    if hasattr(values, "__array__"):
        values = np.asarray(values, object)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim != 1:
            raise UserError(f"the {name} must be one column, not a table of shape {values.shape}")
    return [x.item() if isinstance(x, np.generic) else x for x in values]


def _is_missing(value: Any) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))


def _texts(values: Any) -> list[str]:
    texts = ["" if _is_missing(value) else value for value in _column(values, "texts")]
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"text {index} is of type {type(text).__name__}, not str")
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"text {index}: {TEXT_TOO_LONG}")
    return texts


def _labels(values: Any) -> list[Any]:
    labels = _column(values, "labels")
    for index, label in enumerate(labels):
        if _is_missing(label) or label == "":
            raise UserError(f"label {index} is missing; pass such texts as unlabeled")
        if not isinstance(label, str | int | float):
            raise UserError(
                f"label {index} is of type {type(label).__name__}, but must be one string or "
                "number; multi-label classification is not supported"
            )
    if len({isinstance(label, str) for label in labels}) > 1:
        raise UserError("the labels mix strings and numbers")
    return labels
