"""The scikit-learn estimator. It trains and answers with the same code as the command."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lengthxfer.data.training_set import ClassWeights, training_set
from lengthxfer.errors import MOST_CHARACTERS, TEXT_TOO_LONG, UserError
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
        random_state: The seed.
        config: Config overrides by dotted key, such as `{"train.epochs": 3}`.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        about_: The resolved `config`, and the `validation` scores beside two baselines.
    """

    def __init__(
        self,
        preset: str = "fast",
        *,
        direction: str | None = None,
        language: str | None = None,
        class_weight: ClassWeights = None,
        random_state: int | None = 0,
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
        """`unlabeled` are texts like those that you want answers for."""
        # Late: a loaded model needs nothing that trains.
        from lengthxfer.fitting.presets import Request
        from lengthxfer.tasks import own_texts

        overrides = {"seed": int(self.random_state or 0), **(self.config or {})}
        request = Request(self.preset, self.direction, self.language, overrides)
        seed = request.check().seed
        texts, labels = _texts(X), _labels(y)
        if len(texts) != len(labels):
            raise UserError(f"there are {len(texts)} texts but {len(labels)} labels")
        kept = [index for index, text in enumerate(texts) if not is_blank(text)]
        if blank := len(texts) - len(kept):
            warnings.warn(f"skipped {blank} blank texts", stacklevel=2)
        texts, labels = [texts[i] for i in kept], [labels[i] for i in kept]
        others = [] if unlabeled is None else [x for x in _texts(unlabeled) if not is_blank(x)]

        data = training_set(texts, labels, self.class_weight, seed)
        model = own_texts.fit(request.settle(data, texts, others)[0], data, others)
        for warning in [*data.warnings, *model.about["warnings"]]:
            warnings.warn(warning, stacklevel=2)
        return self._adopt(model)

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """[texts, classes]. A blank text gets the training class shares, and a warning."""
        check_is_fitted(self)
        texts = _texts(X)
        if blank := sum(map(is_blank, texts)):
            warnings.warn(f"{blank} blank texts get the commonest training class", stacklevel=2)
        return self._model.probabilities(texts)

    def predict(self, X: Iterable[str]) -> np.ndarray:
        answers = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[answers])

    def explain(self, X: Iterable[str]) -> list[dict[str, Any]]:
        """For each text, its `label`, `probabilities` and `sentences`.

        A sentence has `start`, `end`, `text`, `label`, `probabilities` and `weight`.
        """
        check_is_fitted(self)
        return list(self._model.explain(_texts(X)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the folder that `lengthxfer.load` and the `lengthxfer` command read."""
        check_is_fitted(self)
        folder.save(self._model, path, overwrite=overwrite)

    def _adopt(self, model: TrainedModel) -> Self:
        self._model, self.classes_, self.about_ = model, np.array(model.classes), model.about
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved model's files, so it opens in later releases as they do."""
        files = folder.to_files(self._model) if hasattr(self, "_model") else None
        return {key: x for key, x in vars(self).items() if key != "_model"} | {"_files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(type(self)()) | state)  # Newer arguments keep their defaults.
        if files := self.__dict__.pop("_files"):
            self._adopt(folder.from_files(files.__getitem__, Path("the pickle")))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def load(path: str | os.PathLike[str]) -> LengthTransferClassifier:
    """A fitted classifier from a saved model's folder."""
    return LengthTransferClassifier()._adopt(folder.load(path))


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
        if len(text) > MOST_CHARACTERS:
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
