"""The texts that `fit` learns from, those that a task scores afterwards, and their folds.

There are three ways to stratify, since stored runs must find their splits again: `dealt` for a
user's texts, `stratified_folds` for the first paper's, and `stratified_order` for the second's.
"""

import dataclasses
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lengthxfer.errors import UserError
from lengthxfer.keys import NUM_FOLDS
from lengthxfer.text.markup import plain_text
from lengthxfer.text.segments import Segmenter, Text

IN_POOL_FOR_A_CLASS = 10
_MAX_IN_POOL = 1600
_ENOUGH_IN_POOL = 200
_CHARACTERS_IN_POOL = 3_500_000


@dataclasses.dataclass(frozen=True)
class LabelledTexts:
    """Texts with their classes.

    Attributes:
        labels: The number of each text's class or, if it may have several, [texts, classes] of
            booleans.
        weights: Of each text. None weighs all alike.
    """

    texts: list[str]
    labels: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Sequence[tuple[str, str]], classes: Sequence[str]) -> "LabelledTexts":
        """Numbers the classes of texts that come with their names."""
        numbers = {name: number for number, name in enumerate(classes)}
        return cls([text for text, _ in rows], np.array([numbers[x] for _, x in rows], np.int32))

    def take(self, indices: Sequence[int] | np.ndarray) -> "LabelledTexts":
        rows = np.array(indices, int)
        weights = None if self.weights is None else self.weights[rows]
        return LabelledTexts([self.texts[i] for i in rows], self.labels[rows], weights)

    def without(self, texts: Iterable[str]) -> "LabelledTexts":
        unwanted = set(texts)
        return self.take([i for i, text in enumerate(self.texts) if text not in unwanted])

    def __add__(self, other: "LabelledTexts") -> "LabelledTexts":
        labels, weights = np.concatenate([self.labels, other.labels]), None
        if self.weights is not None or other.weights is not None:
            weights = np.concatenate([self.weights_or_ones(), other.weights_or_ones()])
        return LabelledTexts(self.texts + other.texts, labels, weights)

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self.texts)) if self.weights is None else self.weights

    def one_hot(self, classes: int) -> np.ndarray:
        """Returns [texts, classes], with 1 where a text has a label."""
        has_label = self.labels if self.labels.ndim > 1 else self.labels[:, None] == range(classes)
        return np.asarray(has_label, np.float32)

    def stratified(self, folds: int) -> np.ndarray:
        """Deals the texts out to folds, one class after another. Copies of a text share a fold."""
        order = np.lexsort(np.atleast_2d(self.labels.T))
        fold_N = np.zeros(len(order), int)
        fold_N[order] = dealt([copy_key(self.texts[index]) for index in order], folds)
        return fold_N


class Fold(NamedTuple):
    """The ascending indices of the labelled texts that train, and of those that validate."""

    training: np.ndarray
    validation: np.ndarray

    @classmethod
    def at(cls, boundary: int, count: int) -> Self:
        """Returns the fold that trains on the first `boundary` of `count` texts."""
        return cls(np.arange(boundary), np.arange(boundary, count))


@dataclasses.dataclass(frozen=True)
class Splits:
    """All that a method may learn from. No test text is in here.

    Attributes:
        unlabelled: Texts of the target's kind.
        unlabelled_source: Further texts of the labelled ones' kind.
        target: A few labelled texts of the target's kind, which only a user can give.
        class_weights: [classes], in the loss and in validation.
        ratings: Whether the classes lie on a scale. None leaves it to the validation texts.
        names: Words for each class, from its label and description, if all classes have some.
    """

    classes: list[Any]
    labelled: LabelledTexts
    folds: Sequence[Fold]
    unlabelled: Sequence[str] = ()
    unlabelled_source: Sequence[str] = ()
    class_weights: np.ndarray | None = None
    ratings: bool | None = False
    segmenter: Segmenter = dataclasses.field(default_factory=Segmenter)
    target: LabelledTexts | None = None
    names: Sequence[str] = ()

    @classmethod
    def of(
        cls, classes: list[Any], training: LabelledTexts, validation: LabelledTexts, **more: Any
    ) -> Self:
        """Returns splits with a single fold."""
        labelled = training + validation
        return cls(classes, labelled, [Fold.at(len(training.texts), len(labelled.texts))], **more)

    def training(self, fold: int = 0) -> LabelledTexts:
        return self.labelled.take(self.folds[fold].training)

    def validation(self, fold: int = 0) -> LabelledTexts:
        return self.labelled.take(self.folds[fold].validation)

    @property
    def multi_label(self) -> bool:
        return self.labelled.labels.ndim > 1

    def class_prior(self) -> np.ndarray:
        """Returns [classes]: the weighted share of the labelled texts that have each label."""
        has_label = self.labelled.one_hot(len(self.classes))
        return np.asarray(np.average(has_label, 0, self.labelled.weights_or_ones()))

    def training_fingerprint(self) -> str:
        """Returns a hash of the labelled texts, their labels and their class weights."""
        digest = hashlib.sha256(self.labelled.labels.tobytes())
        digest.update(b"" if self.class_weights is None else self.class_weights.tobytes())
        for text in self.labelled.texts:
            digest.update(hashlib.sha256(text.encode()).digest())
        return digest.hexdigest()

    def pool(self) -> list[str]:
        """Takes as many unlabelled texts as are worth their time, evenly spaced."""
        texts = self.unlabelled
        affordable = _CHARACTERS_IN_POOL * len(texts) // max(1, sum(map(len, texts)))
        enough = max(_ENOUGH_IN_POOL, IN_POOL_FOR_A_CLASS * len(self.classes))
        count = min(len(texts), max(min(affordable, _MAX_IN_POOL), enough))
        return [texts[index * len(texts) // count] for index in range(count)]

    def segmented(self, texts: Iterable[Text]) -> list[Sequence[str]]:
        """Cuts texts of this data set into segments, by the rule that is known to suit them."""
        return list(map(self.segmenter, texts))

    def for_scorer(self, texts: Sequence[Text]) -> Sequence[Text]:
        """Cuts tokenised texts, which a scorer could only guess to be so. Raw ones stay whole."""
        return self.segmented(texts) if self.segmenter.pretokenised else texts

    def joined(self, texts: Iterable[Text]) -> list[str]:
        """Returns each text's segments as one string."""
        return [" ".join(segments) for segments in self.segmented(texts)]


@dataclasses.dataclass(frozen=True)
class TaskData:
    """A task's data, with the checksums of the files that it came from."""

    splits: Splits
    scored: LabelledTexts
    checksums: dict[str, str]
    variant: str = ""
    description: str = ""


def copy_key(text: str) -> str:
    """Returns what copies share: a text's letters and digits, without case, accents or markup."""
    letters = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", plain_text(text)).casefold())
    return letters or "".join(text.split())


def dealt(keys: Sequence[Hashable], folds: int, strata: Iterable[int] | None = None) -> np.ndarray:
    """Gives the rows the folds in turn, in each stratum from the first. Equal keys share a fold."""
    seen: Counter[int] = Counter()
    fold_of: dict[Hashable, int] = {}
    for key, stratum in zip(keys, [0] * len(keys) if strata is None else strata, strict=True):
        if key not in fold_of:
            fold_of[key] = seen[stratum] % folds
            seen[stratum] += 1
    return np.array([fold_of[key] for key in keys], int)


def stratified_folds(labels: np.ndarray, seed: int) -> list[Fold]:
    """Splits rows by their labels alone, so copies of a text may both train and validate."""
    from sklearn.model_selection import StratifiedKFold

    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) < 2 or counts.min() < NUM_FOLDS:
        raise UserError(
            f"{NUM_FOLDS} folds need two or more classes with at least {NUM_FOLDS} training texts "
            f"each, but the classes have {counts.tolist()}"
        )
    folds = StratifiedKFold(NUM_FOLDS, shuffle=True, random_state=seed).split(labels, labels)
    return [Fold(*indices) for indices in folds]


def stratified_order(labels: np.ndarray) -> np.ndarray:
    """Returns a fixed shuffle in which every run of texts has about the class shares of all."""
    random = np.random.default_rng(0)
    ranks = np.zeros(len(labels))
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        ranks[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.argsort(ranks, kind="stable")
