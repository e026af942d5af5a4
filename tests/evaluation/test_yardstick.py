import dataclasses

import numpy as np
from sklearn.svm import LinearSVC

from lengthxfer.data.splits import LabelledTexts, Splits
from lengthxfer.methods.baselines.linear import fit_tfidf, tfidf_classifier
from tests import toys

TEXTS, _ = toys.raw_reviews(90)


def splits_of(classes):
    return Splits(list(range(classes)), LabelledTexts(TEXTS, np.arange(90) % classes), [])


def test_many_classes_get_an_svm_and_few_the_tfidf_method():
    splits = splits_of(21)
    assert isinstance(fit_tfidf(splits.labelled, splits)[-1], LinearSVC)
    few = splits_of(3)
    plain = tfidf_classifier().fit(TEXTS, few.labelled.labels).predict_proba(TEXTS)
    np.testing.assert_array_equal(fit_tfidf(few.labelled, few).predict_proba(TEXTS), plain)


def test_a_heavy_class_is_predicted_more_often():
    splits = dataclasses.replace(splits_of(2), class_weights=np.array([1e-4, 1]))
    assert fit_tfidf(splits.labelled, splits).predict(TEXTS).all()
