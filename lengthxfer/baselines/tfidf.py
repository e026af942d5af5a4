"""The yardstick of every table: logistic regression on TF-IDF of words and characters."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union


def tfidf_classifier(*, characters: bool = True) -> Pipeline:
    """Character n-grams help on small sets, and take gigabytes on large ones."""
    if characters:
        features = make_union(
            TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
        )
    else:
        features = TfidfVectorizer(sublinear_tf=True)
    return make_pipeline(features, LogisticRegression(C=10, max_iter=1000))
