"""Scores of predictions against true labels, and whether two systems differ on the same texts.

Shapes: N texts, C classes. Labels are class numbers [N] or, with several to a text, booleans
[N, C]. SciPy and scikit-learn are imported late, since loading a model can import this file.
"""

from collections.abc import Sequence

import numpy as np

from lengthxfer.evaluation.predictions import finite_log, same_labels


def scores(
    names: Sequence[str],
    true: np.ndarray,
    predicted: np.ndarray,
    num_classes: int,
    *,
    ratings_C: np.ndarray | None = None,
    expected_N: np.ndarray | None = None,
    evidence_NxC: np.ndarray | None = None,
) -> dict[str, float]:
    """Returns those of the named scores that are defined for these labels, in that order.

    "accuracy" and "macro_f1" always are; "balanced_accuracy" with one label to a text, and
    "micro_f1" with several. A class that neither occurs nor is predicted counts in no mean.

    Args:
        ratings_C: The classes' values, which "rmse" needs.
        expected_N: The ratings that "rmse" scores. None takes those of the predicted classes.
        evidence_NxC: What ranks the texts for each class, which "auc" needs.
    """
    from sklearn.metrics import root_mean_squared_error

    _, recall_C, f1_C, texts_C = class_scores(true, predicted, num_classes)
    either_C = texts_C + _class_counts(predicted, num_classes)
    found = {
        "accuracy": same_labels(true, predicted).mean(),
        "macro_f1": f1_C[either_C > 0].mean() if either_C.any() else 0,
    }
    if true.ndim > 1:
        found["micro_f1"] = 2 * (true & predicted).sum() / max(either_C.sum(), 1)
    else:
        found["balanced_accuracy"] = recall_C[texts_C > 0].mean()
    if ratings_C is not None:
        answers_N = ratings_C[predicted] if expected_N is None else expected_N
        found["rmse"] = root_mean_squared_error(ratings_C[true], answers_N)
    if evidence_NxC is not None:
        found |= _auc(evidence_NxC, true if true.ndim > 1 else true[:, None] == range(num_classes))
    return {name: float(found[name]) for name in names if name in found}


def class_scores(true: np.ndarray, predicted: np.ndarray, num_classes: int) -> list[np.ndarray]:
    """Returns the precision, recall, F1 and number of texts, each [C]; 0 where undefined."""
    from scipy.sparse import csr_matrix
    from sklearn.metrics import precision_recall_fscore_support

    if true.ndim > 1:
        # scikit-learn is slow to check dense labels, and takes a lone column for class numbers.
        true, predicted = (csr_matrix(np.pad(x, [(0, 0), (0, 1)])) for x in (true, predicted))
    classes = range(num_classes)
    options = {"labels": classes, "average": None, "zero_division": 0}
    return list(precision_recall_fscore_support(true, predicted, **options))


def _auc(evidence_NxC: np.ndarray, has_class_NxC: np.ndarray) -> dict[str, float]:
    """Returns "auc": the mean AUC of each class against the rest, if both have texts.

    `roc_auc_score` takes a class at a time, which is too slow for the bootstrap of `evaluate`.
    """
    from scipy.stats import rankdata

    texts, counts_C = len(evidence_NxC), has_class_NxC.sum(axis=0)
    if not (is_defined_C := (counts_C > 0) & (counts_C < texts)).any():
        return {}
    ranks_C = (rankdata(evidence_NxC, axis=0) * has_class_NxC).sum(axis=0, dtype=float)
    wins_C, pairs_C = ranks_C - counts_C * (counts_C + 1) / 2, counts_C * (texts - counts_C)
    return {"auc": float(np.mean(wins_C[is_defined_C] / pairs_C[is_defined_C]))}


def accuracy(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, weights_C: np.ndarray | None = None
) -> float:
    weights_N = None if weights_C is None else weights_C[labels_N].astype(float)
    return float(np.average(probabilities_NxC.argmax(axis=1) == labels_N, weights=weights_N))


def log_loss(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, weights_C: np.ndarray | None = None
) -> float:
    weights_N = None if weights_C is None else weights_C[labels_N].astype(float)
    return float(np.average(log_losses(probabilities_NxC, labels_N), weights=weights_N))


def log_losses(probabilities_NxC: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Returns each text's log loss, given class numbers [N], or its mean over booleans [N, C]."""
    if true.ndim > 1:
        of_truth_NxK = np.where(true, probabilities_NxC, 1 - probabilities_NxC)
    else:
        of_truth_NxK = np.take_along_axis(probabilities_NxC, true[:, None], axis=1)
    return np.asarray(-np.log(np.maximum(of_truth_NxK, 1e-12)).mean(axis=1))


def score(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, *, ratings: bool = False
) -> dict[str, float]:
    """Returns a task's accuracy; its AUC for two classes; for ratings, the RMSE in classes."""
    classes, log_odds_NxC = probabilities_NxC.shape[1], None
    if classes == 2 and not ratings:
        # Log-odds still rank the texts whose probability has rounded to 1.
        log_NxC = finite_log(probabilities_NxC)
        log_odds_NxC = log_NxC - log_NxC[:, ::-1]
    return scores(
        ["accuracy", "auc", "rmse"],
        labels_N,
        probabilities_NxC.argmax(axis=1),
        classes,
        ratings_C=np.arange(classes) if ratings else None,
        evidence_NxC=log_odds_NxC,
    )


def best_constant(
    labels_N: np.ndarray, num_classes: int, *, ratings: bool = False
) -> dict[str, float]:
    """Returns, for each metric, the best score of always predicting one class."""
    found = [
        score(np.tile(one_hot, (len(labels_N), 1)), labels_N, ratings=ratings)
        for one_hot in np.eye(num_classes)
    ]
    return {name: (min if name == "rmse" else max)(x[name] for x in found) for name in found[0]}


def wilson_interval(right: int, count: int) -> list[float]:
    """Returns the 95% confidence interval of an accuracy."""
    from scipy.stats import binomtest

    return list(map(float, binomtest(right, count).proportion_ci(method="wilson")))


def class_shares(labels: np.ndarray, num_classes: int) -> list[float]:
    """Returns the share of the texts that have each label, from numbers [N] or booleans [N, C]."""
    return [float(count / len(labels)) for count in _class_counts(labels, num_classes)]


def _class_counts(labels: np.ndarray, num_classes: int) -> np.ndarray:
    return labels.sum(axis=0) if labels.ndim > 1 else np.bincount(labels, minlength=num_classes)


def encode_errors(predictions_N: np.ndarray, labels_N: np.ndarray, *, ratings: bool) -> str:
    """Returns a character for each text: 0 if right, and else 1, or how many ratings off it is."""
    errors_N = np.abs(predictions_N - labels_N) if ratings else predictions_N != labels_N
    return "".join(chr(ord("0") + int(error)) for error in errors_N)


def text_losses(encoded: Sequence[str], metric: str) -> np.ndarray:
    """Returns each text's error, or for "rmse" its squared error, averaged over some runs."""
    errors_RxN = np.array([[ord(each) - ord("0") for each in run] for run in encoded])
    return np.mean({"accuracy": errors_RxN > 0, "rmse": errors_RxN**2}[metric], axis=0)


def paired_p_value(losses_N: np.ndarray, others_N: np.ndarray) -> float:
    """Returns the two-sided p-value of a t-test that pairs by text.

    Folds share their test set and most of their training texts. Pairing by fold would
    ignore the larger noise, which is in the choice of test texts.
    """
    from scipy import stats

    differences_N = losses_N - others_N
    if len(differences_N) < 2 or np.allclose(differences_N, 0):
        return 1.0
    if np.allclose(differences_N, differences_N[0]):  # The t statistic is infinite.
        return 0.0
    return float(stats.ttest_1samp(differences_N, 0).pvalue)
