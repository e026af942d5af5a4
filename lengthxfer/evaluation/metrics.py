"""Scores of predictions against true labels. Classes are numbered from 0."""

import numpy as np

from lengthxfer.evaluation.logits import finite_log


def accuracy(probabilities_NxC: np.ndarray, labels_N: np.ndarray) -> float:
    return float(np.mean(probabilities_NxC.argmax(axis=1) == labels_N))


def balanced_accuracy(answers_N: np.ndarray, labels_N: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    return float(np.mean([np.mean(answers_N[labels_N == x] == x) for x in np.unique(labels_N)]))


def score(
    probabilities_NxC: np.ndarray, labels_N: np.ndarray, *, ratings: bool = False
) -> dict[str, float]:
    """Accuracy, with AUC for two classes, and the RMSE of the likeliest class for ratings."""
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
    """For each metric, the best that always giving one answer can score on these labels."""
    scores = [
        score(np.tile(answer, (len(labels_N), 1)), labels_N, ratings=ratings)
        for answer in np.eye(num_classes)
    ]
    return {
        name: (min if name == "rmse" else max)(each[name] for each in scores) for name in scores[0]
    }


def class_shares(classes_N: np.ndarray, num_classes: int) -> list[float]:
    return [float(count / len(classes_N)) for count in np.bincount(classes_N, None, num_classes)]
