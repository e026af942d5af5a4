"""Scores of predictions against true labels, and whether two systems differ on the same texts."""

from collections.abc import Sequence

import numpy as np

from lengthxfer.evaluation.logits import finite_log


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


def auc(scores_NxC: np.ndarray, has_class_NxC: np.ndarray) -> dict[str, float]:
    """Returns "auc": the mean AUC of each class against the rest, if both have texts."""
    from scipy.stats import rankdata

    texts, counts_C = len(scores_NxC), has_class_NxC.sum(axis=0)
    if not (is_defined_C := (counts_C > 0) & (counts_C < texts)).any():
        return {}
    ranks_C = (rankdata(scores_NxC, axis=0) * has_class_NxC).sum(axis=0, dtype=float)
    wins_C, pairs_C = ranks_C - counts_C * (counts_C + 1) / 2, counts_C * (texts - counts_C)
    return {"auc": float(np.mean(wins_C[is_defined_C] / pairs_C[is_defined_C]))}


def score(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, *, ratings: bool = False
) -> dict[str, float]:
    """Returns the accuracy; the AUC for two classes; the likeliest class's RMSE for ratings."""
    scores = {"accuracy": accuracy(probabilities_NxC, labels_N)}
    if ratings:
        errors_N = probabilities_NxC.argmax(axis=1) - labels_N
        scores["rmse"] = float(np.sqrt(np.mean(errors_N**2)))
    elif probabilities_NxC.shape[1] == 2:
        # Log-odds still rank the texts whose probability has rounded to 1.
        log_NxC = finite_log(probabilities_NxC)
        scores |= auc(log_NxC[:, 1:] - log_NxC[:, :1], labels_N[:, None] == 1)
    return scores


def best_constant(
    labels_N: np.ndarray, num_classes: int, *, ratings: bool = False
) -> dict[str, float]:
    """Returns, for each metric, the best score of always predicting one class."""
    scores = [
        score(np.tile(one_hot, (len(labels_N), 1)), labels_N, ratings=ratings)
        for one_hot in np.eye(num_classes)
    ]
    return {
        name: (min if name == "rmse" else max)(each[name] for each in scores) for name in scores[0]
    }


def wilson_interval(right: int, count: int) -> list[float]:
    """Returns the 95% confidence interval of an accuracy."""
    from scipy.stats import binomtest

    return list(map(float, binomtest(right, count).proportion_ci(method="wilson")))


def class_shares(labels: np.ndarray, num_classes: int) -> list[float]:
    """Returns the share of the texts that have each label, from numbers [N] or booleans [N, C]."""
    return [float(count / len(labels)) for count in _class_counts(labels, num_classes)]


def counts_by_class(true: np.ndarray, predicted: np.ndarray, num_classes: int) -> list[np.ndarray]:
    """Counts, for each class, its right predictions, its texts, and its predictions."""
    right = true & predicted if true.ndim > 1 else true[true == predicted]
    return [_class_counts(each, num_classes) for each in (right, true, predicted)]


def f1_scores(true: np.ndarray, predicted: np.ndarray, num_classes: int) -> dict[str, float]:
    """Returns the micro F1, and the macro F1 over the classes that occur or are predicted."""
    right_C, true_C, predicted_C = counts_by_class(true, predicted, num_classes)
    either_C = true_C + predicted_C
    f1_K = 2 * right_C[either_C > 0] / either_C[either_C > 0]
    return {
        "micro_f1": float(2 * right_C.sum() / max(either_C.sum(), 1)),
        "macro_f1": float(f1_K.sum() / max(len(f1_K), 1)),
    }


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
