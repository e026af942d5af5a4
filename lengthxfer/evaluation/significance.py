"""Whether two systems differ on the same texts."""

from collections.abc import Sequence

import numpy as np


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
