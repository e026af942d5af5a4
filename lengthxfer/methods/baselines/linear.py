"""N-gram features, and logistic regression on them: a bag of words, TF-IDF and NB-SVM."""

import dataclasses
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, add_dummy_feature
from sklearn.svm import LinearSVC

from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.errors import UserError
from lengthxfer.evaluation.metrics import accuracy
from lengthxfer.evaluation.predictions import PREDICTION, Predictions
from lengthxfer.inference.classifier import Scorer
from lengthxfer.methods.method import Trained
from lengthxfer.text.segments import Text
from lengthxfer.training.progress import ACCURACY, History

WORD = r"\w+"
# Logistic regression holds some 25 numbers for each feature and class; a linear SVM holds one.
_MAX_CLASSES_FOR_REGRESSION = 20
_MAX_CHARACTERS_TIMES_CLASSES = 8_000_000  # For character n-grams.
_MAX_SVM_WEIGHTS = 20_000_000


def logistic_regression(inverse_penalty: float, **options: Any) -> LogisticRegression:
    """Returns scikit-learn's model. Its 1.10, which Python 3.11 lacks, replaces C by alpha."""
    if hasattr(LogisticRegression(), "alpha"):
        return LogisticRegression(alpha=1 / inverse_penalty, **options)
    return LogisticRegression(C=inverse_penalty, **options)


def bag_of_words(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> "Linear":
    check_has_words(config.model.name, splits.labelled.texts)
    classifier = make_pipeline(presence(), LogisticRegression(max_iter=1000))
    return Linear(splits, classifier, splits.joined)


def tfidf(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> "Linear":
    return Linear(splits, tfidf_classifier(), _as_read(config, splits))


def fit_tfidf(training: LabelledTexts, splits: Splits) -> Pipeline:
    """Returns the `tfidf` method's pipeline fitted to a user's texts, or a leaner one if need be.

    It reads only the words of a large set. For many classes, or several labels to a text, it is a
    linear SVM, which has no probabilities. With several labels it weighs all texts alike.
    """
    classes = len(splits.classes)
    words = TfidfVectorizer(
        token_pattern=r"\w+|\S", sublinear_tf=True, max_features=_MAX_SVM_WEIGHTS // classes
    )
    if splits.multi_label:
        pipeline = make_pipeline(words, OneVsRestClassifier(LinearSVC(class_weight="balanced")))
        with warnings.catch_warnings(action="ignore"):  # A rare label may have been held out.
            return pipeline.fit(training.texts, training.labels.astype(int))
    if classes > _MAX_CLASSES_FOR_REGRESSION:
        pipeline = make_pipeline(words, LinearSVC())
    else:
        is_small = sum(map(len, training.texts)) * classes <= _MAX_CHARACTERS_TIMES_CLASSES
        pipeline = tfidf_classifier(characters=is_small)
    weights_N = training.weights_or_ones()
    if splits.class_weights is not None:
        weights_N = weights_N * splits.class_weights[training.labels]
    options = {f"{pipeline.steps[-1][0]}__sample_weight": weights_N}
    return pipeline.fit(training.texts, training.labels, **options)


def tfidf_classifier(*, characters: bool = True) -> Pipeline:
    """Returns TF-IDF under logistic regression. Characters help small sets, and cost memory."""
    if characters:
        features = make_union(
            TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
        )
    else:
        features = TfidfVectorizer(sublinear_tf=True)
    return make_pipeline(features, logistic_regression(10, max_iter=1000))


def nbsvm(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> "Linear":
    return Linear(splits, nbsvm_classifier(), _as_read(config, splits))


def _as_read(config: ConfigDict, splits: Splits) -> Callable[[Sequence[Text]], list[str]]:
    """The transfer task reads a text as its joined segments, and the classify task as it is."""
    return splits.joined if config.task == "transfer" else list  # type: ignore[return-value]


def nbsvm_classifier() -> Pipeline:
    """Returns NB-SVM (Wang and Manning, 2012) on words, marks and their pairs.

    Logistic regression stands in for the SVM, as in Mesnil et al. (2015), for its probabilities.
    """
    features = presence().set_params(token_pattern=r"\w+|[^\w\s]")
    for_one_class = make_pipeline(
        LogCountRatio(),
        FunctionTransformer(add_dummy_feature),  # As in their LIBLINEAR, the bias is penalised.
        LogisticRegression(solver="newton-cg", fit_intercept=False, tol=1e-6),
    )
    return make_pipeline(features, OneVsRestClassifier(for_one_class))


class LogCountRatio(TransformerMixin, BaseEstimator):
    """Scales feature v by log(p(v | class) / p(v | other classes)), with one added to counts."""

    def fit(self, features_NxV: sparse.csr_matrix, is_class_N: np.ndarray) -> "LogCountRatio":
        counts_2xV = 1 + np.stack([is_class_N == 0, is_class_N != 0]).astype(float) @ features_NxV
        others_V, own_V = counts_2xV / counts_2xV.sum(axis=1, keepdims=True)
        self.ratios_ = np.log(own_V / others_V)
        return self

    def transform(self, features_NxV: sparse.csr_matrix) -> sparse.csr_matrix:
        return features_NxV @ sparse.diags(self.ratios_)


@dataclasses.dataclass(frozen=True)
class Linear(Scorer):
    """A scikit-learn classifier as a method. Once trained, it is its own scorer."""

    splits: Splits
    classifier: Any
    inputs: Callable[[Sequence[Text]], Any]  # Makes the classifier's input from texts.
    checksums: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def train(self, fold: int, folder: epath.Path) -> Trained:
        training, validation = self.splits.training(fold), self.splits.validation(fold)
        fitted = clone(self.classifier).fit(self.inputs(training.texts), training.labels)
        trained = dataclasses.replace(self, classifier=fitted)
        score = accuracy(trained.predict(validation.texts).heads[PREDICTION], validation.labels)
        stage = {"name": "classifier", "steps": 0, "best_step": 0, ACCURACY: score}
        return Trained.of(trained, History([stage]), self.splits, fold)

    def predict(self, texts: Sequence[Text], *, all_heads: bool = False) -> Predictions:
        return Predictions({PREDICTION: self.classifier.predict_proba(self.inputs(texts))})


def presence(longest: int = 2) -> CountVectorizer:
    """Returns a vectoriser that marks which lower-cased n-grams a text has."""
    return CountVectorizer(
        token_pattern=WORD, ngram_range=(1, longest), binary=True, dtype=np.float64
    )


def check_has_words(method: str, texts: Sequence[str]) -> None:
    """Refuses texts that are mostly without words. A single one with words might be held out."""
    if 2 * sum(bool(re.search(WORD, text)) for text in texts) < len(texts):
        raise UserError(f"{method} reads words, but most training texts have no letter or digit")


def texts_with(features_NxV: sparse.csr_matrix) -> np.ndarray:
    """Counts the texts that have each feature."""
    return np.bincount(features_NxV.indices, minlength=features_NxV.shape[1])


def by_information(
    features_NxV: sparse.csr_matrix, labels_N: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Sorts `columns` by their mutual information with the labels, highest first."""
    if not len(columns):
        return columns
    chosen_NxK = features_NxV[:, columns].astype(int)
    information_K = mutual_info_classif(chosen_NxK, labels_N, discrete_features=True)
    return np.asarray(columns[np.argsort(-information_K, kind="stable")])
