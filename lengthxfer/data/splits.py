"""The transfer task's splits: what is trained on, what stops training, what is scored."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from lengthxfer.data.benchmark import REVIEW_SETS, Review
from lengthxfer.data.classes import are_consecutive_numbers, checked_classes
from lengthxfer.data.labelled import LabelledTexts
from lengthxfer.data.own_files import OwnFile, read_own_file
from lengthxfer.errors import UserError, quoted

_CLASSES = {"polarity": ["0", "1"], "fine": ["1", "2", "3", "4", "5"]}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TransferData:
    source: LabelledTexts
    scored: LabelledTexts  # For scoring alone: neither its texts nor its labels reach training.
    pool: list[str]  # Unlabelled texts like the scored ones, and none of them.
    classes: list[str]
    checksums: dict[str, str]
    source_pool: Sequence[str] = ()  # Unlabelled texts like the source's, and none of them.


def load_transfer_data(
    name: str,
    target: str,
    direction: str,
    labels: str,
    score_on: str,
    unlabeled: str = "",
    **reading: Any,
) -> TransferData:
    """Takes the `data` section of a config."""
    if name not in REVIEW_SETS:
        pool = read_own_file(unlabeled, **reading, labelled=False) if unlabeled else None
        source_file, target_file = (read_own_file(each, **reading) for each in (name, target))
        return _own_files(source_file, target_file, pool, labels)
    from lengthxfer.data.benchmark_builder import CrossLengthReviews  # TFDS is slow to import.

    source_set = CrossLengthReviews(name)
    target_set = CrossLengthReviews(target) if target else source_set
    source_length, target_length = direction.split("_to_")
    if score_on == "test":
        scored = target_set.reviews(f"{target_length}_test")
    else:
        scored = dev_half(target_set.reviews(f"{target_length}_train"))
    scored_texts = {review.text for review in scored}
    source = source_set.reviews(f"{source_length}_train")
    known = scored_texts | {review.text for review in source}
    return TransferData(
        source=_labelled([each for each in source if each.text not in scored_texts], labels),
        scored=_labelled(scored, labels),
        pool=[text for text in target_set.unlabelled(target_length) if text not in scored_texts],
        classes=_CLASSES[labels],
        checksums=source_set.checksums | target_set.checksums,
        source_pool=[text for text in source_set.unlabelled(source_length) if text not in known],
    )


def dev_half(reviews: Sequence[Review]) -> list[Review]:
    """Every other review: the same for all seeds, chosen without a look at any label.

    The files that are sorted by label keep their class shares this way.
    """
    return list(reviews[::2])


def stratified_folds(
    labels: np.ndarray, count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and validation indices of each fold."""
    from sklearn.model_selection import StratifiedKFold

    present = np.unique(labels, return_counts=True)[1]
    if len(present) < 2 or present.min() < count:
        raise UserError(
            f"{count} folds need two or more classes with at least {count} training texts each, "
            f"but the classes have {present.tolist()}"
        )
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels))


def _own_files(source: OwnFile, target: OwnFile, pool: OwnFile | None, labels: str) -> TransferData:
    scored_texts = {text for text, _ in target.rows}
    rows = [row for row in source.rows if row[0] not in scored_texts]
    if not rows:
        raise UserError(
            "every text of data.name is in data.target too, so none is left to train on"
        )
    classes = checked_classes([label for _, label in rows])
    if labels == "fine" and not are_consecutive_numbers(classes):
        raise UserError(f"data.labels=fine needs consecutive whole numbers, not {quoted(classes)}")
    if unknown := {label for _, label in target.rows}.difference(classes):
        raise UserError(f"data.target has the label {min(unknown)!r}, which data.name lacks")
    for key, file in ("data.name", source), ("data.unlabeled", pool):
        if file and (shared := sum(text in scored_texts for text, _ in file.rows)):
            _log.warning(
                "warning: left out %d of the %d texts of %s, because data.target scores them",
                *(shared, len(file.rows), key),
            )
    checksums = {"data.name": source.checksum, "data.target": target.checksum}
    return TransferData(
        source=LabelledTexts.of(rows, classes),
        scored=LabelledTexts.of(target.rows, classes),
        pool=[text for text, _ in pool.rows if text not in scored_texts] if pool else [],
        classes=classes,
        checksums=checksums | ({"data.unlabeled": pool.checksum} if pool else {}),
    )


def _labelled(reviews: Sequence[Review], labels: str) -> LabelledTexts:
    return LabelledTexts(
        [review.text for review in reviews],
        np.array([getattr(review, labels) for review in reviews], np.int32),
    )
