"""Fitting the calibration of one trained fold, on unlabelled target texts or on pseudo-texts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.sampling import pseudo_texts
from lengthxfer.errors import UserError
from lengthxfer.fitting.calibration import Calibration, fit_calibration, lie_on_a_scale, shortage
from lengthxfer.tasks.folds import System
from lengthxfer.training.stages import ANSWER
from lengthxfer.training.step import Params

_MOST_IN_POOL, _ENOUGH_IN_POOL, _CHARACTERS_IN_POOL = 1600, 200, 3_500_000
_MANY_ANSWERS = 0.1


class Outcome(NamedTuple):
    calibration: Calibration | None = None
    warning: str | None = None


def check(config: ConfigDict, num_classes: int | None = None) -> None:
    shares = config.model.target_shares
    if shares and config.model.calibration != "unlabeled":
        raise UserError(
            "model.target_shares needs unlabelled texts and model.calibration=unlabeled"
        )
    if shares and num_classes not in (None, len(shares)):
        raise UserError(f"model.target_shares needs {num_classes} numbers, one for each class")


def pool_sample(config: ConfigDict, texts: Sequence[str]) -> list[str]:
    """As many unlabelled texts as are worth their time, evenly spaced."""
    if config.model.calibration != "unlabeled" or not texts:
        return []
    affordable = _CHARACTERS_IN_POOL * len(texts) // sum(map(len, texts))
    count = min(len(texts), _MOST_IN_POOL, max(affordable, _ENOUGH_IN_POOL))
    return [texts[index * len(texts) // count] for index in range(count)]


def calibrate(
    config: ConfigDict,
    folds: System,
    fold: int,
    params: Params,
    pool: Sequence[Any],
    *,
    ratings: bool | None,
) -> Outcome:
    """With `ratings` None, the held-out texts tell whether the classes lie on a scale."""
    if config.model.calibration == "none":
        return Outcome()
    documents, labels = folds.held_out(fold)
    shares = np.array(config.model.target_shares, float) if config.model.target_shares else None
    pseudo = pseudo_texts(documents, labels, config.data.direction, (config.seed, fold))
    if config.model.calibration == "pseudo":
        pool, shares = pseudo, np.bincount(labels)
    if reason := shortage(len(pool), labels, folds.num_classes):
        return Outcome(warning=f"calibration was skipped: {reason}")

    held_out, before = (folds.predict(params, each)[ANSWER] for each in (documents, pool))
    ratings = lie_on_a_scale(held_out, labels) if ratings is None else ratings
    calibration = fit_calibration(
        held_out,
        labels,
        before,
        ratings=ratings,
        shares_C=shares,
        class_weights_C=folds.class_weights,
        pseudo_QxC=folds.predict(params, pseudo)[ANSWER] if ratings and shares is None else None,
    )
    answers = before.argmax(axis=1), calibration(before).argmax(axis=1)
    old, new = (np.bincount(each, minlength=folds.num_classes) / len(pool) for each in answers)
    if shares is not None or ratings or np.abs(new - old).sum() / 2 < _MANY_ANSWERS:
        return Outcome(calibration)
    return Outcome(
        calibration,
        f"calibration moved the answers on the unlabelled texts from {_percent(old)} to "
        f"{_percent(new)}. If the true shares are far from that, give them as "
        "model.target_shares, or set model.calibration=none",
    )


def _percent(shares: np.ndarray) -> str:
    return " / ".join(f"{share:.0%}" for share in shares)
