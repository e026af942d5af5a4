"""What every method does: it trains one fold, and returns a scorer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.calibration.calibrate import Target
from lengthxfer.data.splits import Splits
from lengthxfer.inference.classifier import Classifier, HeldOut, Scorer
from lengthxfer.text.segments import Text
from lengthxfer.training.progress import History


class Trained(NamedTuple):
    """One fold's scorer, before calibration.

    Attributes:
        found_ratings: The method took the classes to lie on a scale.
        about: Entries for `Classifier.about`.
    """

    scorer: Scorer
    held_out: HeldOut
    history: History
    found_ratings: bool = False
    about: Mapping[str, Any] = {}
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, scorer: Scorer, history: History, splits: Splits, fold: int) -> Self:
        """Completes a scorer that has learnt from no labels but the fold's training texts'."""
        return cls(scorer, held_out_of(scorer, splits, fold), history)


class Method(Protocol):
    """A way to train on some splits. Flax models use `GradientMethod`; others bring a solver."""

    @property
    def checksums(self) -> Mapping[str, str]:
        """The hashes of the outside files that it reads, such as pretrained weights."""

    def train(self, fold: int, folder: epath.Path) -> Trained:
        """Trains a fold, or continues from what an earlier call left in `folder`."""


def target_of(config: ConfigDict) -> Target:
    """Returns what the config says of the texts to be classified."""
    if config.task != "transfer":
        return Target()
    model = config.model
    return Target(model.calibration, model.target_shares, config.data.direction, config.seed)


def uncalibrated(scorer: Scorer, splits: Splits) -> Classifier:
    classes, prior = list(splits.classes), splits.class_prior().tolist()
    return Classifier(scorer, classes, prior, {}, multi_label=splits.multi_label)


def held_out_of(scorer: Scorer, splits: Splits, fold: int) -> HeldOut:
    def predict(texts: Sequence[Text]) -> np.ndarray:
        return uncalibrated(scorer, splits).probabilities(splits.for_scorer(texts))

    texts = {"validation": splits.validation(fold).texts, "pool": splits.pool()}
    return HeldOut(predict, texts | {"target": splits.target.texts if splits.target else []})
