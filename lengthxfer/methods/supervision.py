"""What the ensemble's regressions learn from: texts of five kinds, their folds and their targets.

Shapes: N texts, L labelled, P in the pool, S sentences, C classes, F folds.
"""

from typing import NamedTuple

import numpy as np

from lengthxfer.data.classes import rating_values
from lengthxfer.data.names import NAME_WEIGHT
from lengthxfer.data.splits import Splits
from lengthxfer.methods import teachers
from lengthxfer.methods.ridge import even_weights

FOLDS = 5
_LEAST_TARGET_TEXTS = 20  # To measure what their length does to the scores.
_TARGET_LABEL_WEIGHT = 2.0
_LABELS_THAT_OUTWEIGH_A_NAME = 100  # Of a class. From here on, names change nothing.
_LESSON_WEIGHT = 0.5


class Problem(NamedTuple):
    """The choices that set the targets of one round of regressions.

    Attributes:
        soft_FxPxC: Labels for the pool. Each fold's come from its own earlier regressions, and so
            carry no label into the fold that left it out.
    """

    fold: int
    ratings: bool
    uses_names: bool = False
    soft_FxPxC: np.ndarray | None = None


class Supervision:
    """Lists all texts that have a target.

    Attributes:
        source, target, pool, taught, names: Which of `texts` are labelled source texts, labelled
            target texts, unlabelled ones, sentences that a teacher scored, and the classes' names.
        others: The target's texts, with and without labels.
        like_target: Those or, if they are too few, the source's.
        known: The texts with labels, which come first.
    """

    def __init__(
        self, splits: Splits, teacher: str, most_sentences: int, *, trains_on_validation: bool
    ) -> None:
        """`teacher` is a saved model to distil, or empty. It reads `most_sentences` of a text."""
        self._splits, self._trains_on_validation = splits, trains_on_validation
        self.known = splits.labelled + splits.target if splits.target else splits.labelled
        pool = splits.pool() if len(splits.pool()) >= _LEAST_TARGET_TEXTS else []
        self.texts, self.lessons, taught = self.known.texts + pool, None, []
        if teacher:
            documents = splits.segmented(self.texts)
            self.lessons = teachers.lessons(teacher, documents, splits.classes, most_sentences)
            taught = self.lessons.sentences
        has_few = len(self.known.texts) < _LABELS_THAT_OUTWEIGH_A_NAME * len(splits.classes)
        self.texts += taught + (list(splits.names) if has_few else [])
        source = len(splits.labelled.texts)
        sizes = source, len(self.known.texts) - source, len(pool), len(taught)
        rows = np.split(np.arange(len(self.texts)), np.cumsum(sizes))
        self.source, self.target, self.pool, self.taught, self.names = rows
        self.others = np.concatenate([self.target, self.pool])
        self.like_target = self.others if len(self.others) >= _LEAST_TARGET_TEXTS else self.source

    def folds(self, fold: int) -> np.ndarray:
        """Gives each text a fold. The validation texts are the first, and copies share one."""
        training = self._splits.folds[fold].training
        fold_N = np.arange(len(self.texts)) % FOLDS
        fold_N[self.source] = 0
        fold_N[training] = 1 + self.known.take(training).stratified(FOLDS - 1)
        if self._splits.target:
            fold_N[self.target] = self._splits.target.stratified(FOLDS)
        if self.lessons:
            fold_N[self.taught] = fold_N[self.lessons.text_S]
        fold_N[self.names] = -1  # No fold leaves them out.
        return fold_N

    def targets(self, problem: Problem, inner_fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns what one fold's regressions should predict [N, C], and the texts' weights [N]."""
        splits, known, (fold, ratings, uses_names, soft_FxPxC) = self._splits, self.known, problem
        truth_NxC = np.zeros((len(self.texts), len(splits.classes)), np.float32)
        weights_N = np.zeros(len(truth_NxC), np.float32)
        truth_NxC[: len(known.texts)] = known.one_hot(len(splits.classes))
        weights_N[: len(known.texts)] = known.weights_or_ones()
        weights_N[self.target] *= _TARGET_LABEL_WEIGHT
        if not self._trains_on_validation:
            weights_N[splits.folds[fold].validation] = 0
        if uses_names:
            truth_NxC[self.names], weights_N[self.names] = np.eye(len(self.names)), NAME_WEIGHT
        if soft_FxPxC is not None:
            truth_NxC[self.pool], weights_N[self.pool] = soft_FxPxC[inner_fold], 1
            if self.lessons:
                truth_NxC[self.taught] = self.lessons.sentences_SxC
                weights_N[self.taught] = _LESSON_WEIGHT

        source_LxC, of_source_L = truth_NxC[self.source], known.weights_or_ones()[self.source]
        centred_NxC = truth_NxC - np.average(source_LxC, axis=0, weights=of_source_L)
        if splits.multi_label:
            return centred_NxC, weights_N
        if ratings:  # One regression on the rating. A class's score is that times its own rating.
            values_C = rating_values(splits.classes, ordinal=True)
            assert values_C is not None
            return np.outer(centred_NxC @ values_C, values_C - values_C.mean()), weights_N

        # With balanced classes no intercept is needed, which would not carry over to other lengths.
        for rows in np.concatenate([self.source, self.target]), self.pool, self.taught:
            if weights_N[rows].any():
                weights_N[rows] = even_weights(truth_NxC[rows], weights_N[rows])
        return truth_NxC - 1 / len(splits.classes), weights_N
