"""The evaluation protocol's splits: what is trained on, what stops training, what is scored."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lengthxfer.data.benchmark import Review
from lengthxfer.errors import UserError

NUM_CLASSES = {"polarity": 2, "fine": 5}


@dataclasses.dataclass(frozen=True)
class LabelledTexts:
    texts: list[str]
    labels: np.ndarray

    def take(self, indices: Sequence[int] | np.ndarray) -> "LabelledTexts":
        return LabelledTexts([self.texts[i] for i in indices], self.labels[np.array(indices, int)])


@dataclasses.dataclass(frozen=True)
class TransferData:
    source: LabelledTexts
    scored: LabelledTexts  # For scoring alone: neither its texts nor its labels reach training.
    num_classes: int
    checksums: dict[str, str]


def load_transfer_data(
    name: str, target: str, direction: str, labels: str, score_on: str
) -> TransferData:
    """Takes the `data` section of a config."""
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
    return TransferData(
        source=_labelled([each for each in source if each.text not in scored_texts], labels),
        scored=_labelled(scored, labels),
        num_classes=NUM_CLASSES[labels],
        checksums=source_set.checksums | target_set.checksums,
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


def _labelled(reviews: Sequence[Review], labels: str) -> LabelledTexts:
    return LabelledTexts(
        [review.text for review in reviews],
        np.array([getattr(review, labels) for review in reviews], np.int32),
    )
