"""Calibrating on a few labelled target texts, and cross-validating the result.

Shapes: T labelled target texts, C classes.
"""

from typing import Any

import numpy as np

from lengthxfer.data.splits import LabelledTexts
from lengthxfer.evaluation.metrics import wilson_interval
from lengthxfer.evaluation.predictions import centred_logits, is_right, log_odds
from lengthxfer.inference.model import Calibration
from lengthxfer.methods.stacking import Stack, fit_stack

_FOLDS = 5
_DEVIATIONS = 0.3, 0.25  # How far a scale and a bias are expected to move. It keeps 20 labels safe.


def calibrate_on_labels(
    probabilities_TxC: np.ndarray,
    target: LabelledTexts,
    start: Calibration | None,
    class_weights_C: np.ndarray | None,
) -> tuple[Calibration, dict[str, Any]]:
    """Moves a calibration towards the labels. Returns it, and its cross-validated accuracy.

    The probabilities are uncalibrated, and come from a model that did not train on their text.
    """
    multi_label, truth_TxC = target.labels.ndim > 1, target.one_hot(probabilities_TxC.shape[1])
    logits_TxC = (log_odds if multi_label else centred_logits)(probabilities_TxC)
    scale, bias_C = (start.scale, start.bias) if start else (1, np.zeros(truth_TxC.shape[1]))
    weights_T = np.ones(len(truth_TxC)) if class_weights_C is None else truth_TxC @ class_weights_C

    def fitted(is_used_T: np.ndarray) -> Calibration:
        stack = fit_stack(
            logits_TxC[None],
            truth_TxC,
            weights_T * is_used_T,
            Stack(np.array([scale], float), np.array(bias_C)),
            deviations=_DEVIATIONS,
            multi_label=multi_label,
        )
        bias, shares = tuple(stack.bias_C.tolist()), tuple(truth_TxC.mean(axis=0).tolist())
        return Calibration(float(stack.weights_K[0]), bias, shares, multi_label=multi_label)

    fold_T, held_out_TxC = target.stratified(_FOLDS), np.zeros(probabilities_TxC.shape)
    for fold in np.unique(fold_T):
        held_out_TxC[fold_T == fold] = fitted(fold_T != fold)(probabilities_TxC[fold_T == fold])
    right, count = int(is_right(held_out_TxC, target.labels).sum()), len(fold_T)
    report = {"texts": count, "accuracy": right / count, "interval": wilson_interval(right, count)}
    return fitted(np.ones(count, bool)), report
