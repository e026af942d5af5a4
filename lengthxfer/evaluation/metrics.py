"""Scores of predictions against true labels. Classes are numbered from 0."""

import numpy as np

from lengthxfer.evaluation.logits import finite_log


def accuracy(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, weights_C: np.ndarray | None = None
) -> float:
    weights_N = None if weights_C is None else weights_C[labels_N].astype(float)
    return float(np.average(probabilities_NxC.argmax(axis=1) == labels_N, weights=weights_N))


def log_loss(probabilities_NxC: np.ndarray, labels_N: np.ndarray, weights_C: np.ndarray) -> float:
    true_N = np.maximum(probabilities_NxC[np.arange(len(labels_N)), labels_N], 1e-12)
    return float(np.average(-np.log(true_N), weights=weights_C[labels_N].astype(float)))


def score(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, *, ratings: bool = False
) -> dict[str, float]:
    """Returns the accuracy; the AUC for two classes; the likeliest class's RMSE for ratings."""
    from sklearn.metrics import roc_auc_score

    scores = {"accuracy": accuracy(probabilities_NxC, labels_N)}
    if ratings:
        errors_N = probabilities_NxC.argmax(axis=1) - labels_N
        scores["rmse"] = float(np.sqrt(np.mean(errors_N**2)))
    elif probabilities_NxC.shape[1] == len(np.unique(labels_N)) == 2:
        # Log-odds still rank the texts whose probability has rounded to 1.
        log_NxC = finite_log(probabilities_NxC)
        scores["auc"] = float(roc_auc_score(labels_N, log_NxC[:, 1] - log_NxC[:, 0]))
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


def class_shares(classes_N: np.ndarray, num_classes: int) -> list[float]:
    return [float(count / len(classes_N)) for count in np.bincount(classes_N, None, num_classes)]
