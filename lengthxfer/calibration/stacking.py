"""Combining several scores for each class into logits, by a small logistic regression.

Shapes: K scores, N texts, C classes.
"""

from typing import NamedTuple

import numpy as np

from lengthxfer.evaluation.predictions import sigmoid, softmax

_LEAST_WEIGHT = 0.05  # Of the expected one. On a handful of texts, chance may invert a score.


class Stack(NamedTuple):
    """logits = sum_k weights_k scores_k + bias. A weight may have an entry for each class."""

    weights_K: np.ndarray
    bias_C: np.ndarray

    def __call__(self, scores_KxNxC: np.ndarray) -> np.ndarray:
        return np.asarray(sum(map(np.multiply, self.weights_K, scores_KxNxC)) + self.bias_C)


def fit_stack(
    scores_KxNxC: np.ndarray,
    truth_NxC: np.ndarray,
    weights_N: np.ndarray,
    expected: Stack,
    *,
    deviations: tuple[float, float],
    multi_label: bool,
    strengths_N: np.ndarray | float = 1.0,
    prior_C: np.ndarray | float = 0.0,
) -> Stack:
    """Finds the likeliest stack for the true labels, under a Gaussian prior around `expected`.

    Args:
        truth_NxC: 1 where a text has a label, and else 0.
        deviations: The prior's: of a weight, relative to its expected value, and of a bias.
        multi_label: Each class has a sigmoid of its own, in place of one softmax.
        strengths_N, prior_C: The logits are `prior + strength * stack(scores)`.
    """
    from scipy.optimize import minimize  # Slow to import.

    count, classes = len(expected.weights_K), truth_NxC.shape[1]
    scaled_KxNxC = expected.weights_K[:, None, None] * scores_KxNxC.astype(float)
    start = np.concatenate([np.ones(count), expected.bias_C])
    precision = np.repeat(deviations, [count, classes]) ** -2.0
    strengths_Nx1 = np.reshape(strengths_N, (-1, 1))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits_NxC = Stack(values[:count], values[count:])(scaled_KxNxC)
        logits_NxC = prior_C + strengths_Nx1 * logits_NxC
        if multi_label:
            totals_N, found_NxC = np.logaddexp(0, logits_NxC).sum(axis=1), sigmoid(logits_NxC)
        else:
            totals_N, found_NxC = np.logaddexp.reduce(logits_NxC, axis=1), softmax(logits_NxC)
        errors_NxC = weights_N[:, None] * strengths_Nx1 * (found_NxC - truth_NxC)
        gradient = np.concatenate([np.tensordot(scaled_KxNxC, errors_NxC), errors_NxC.sum(axis=0)])
        of_labels = weights_N @ (totals_N - (truth_NxC * logits_NxC).sum(axis=1))
        gaps = values - start
        return of_labels + precision @ gaps**2 / 2, gradient + precision * gaps

    bounds = [(_LEAST_WEIGHT, None)] * count + [(None, None)] * classes
    values = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Stack(values[:count] * expected.weights_K, values[count:])
