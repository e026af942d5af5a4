"""The transfer task's splits: what is trained on, what stops training, what is scored."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.data.benchmark import REVIEW_SETS, Review
from lengthxfer.data.classes import are_consecutive_numbers, checked_classes
from lengthxfer.data.own_files import read_own_file
from lengthxfer.data.splits import Fold, LabelledTexts, Splits, TaskData
from lengthxfer.errors import UserError, quoted
from lengthxfer.keys import NUM_FOLDS
from lengthxfer.text.segments import Segmenter
from lengthxfer.text.sentences import SPLITTER_VERSION

_CLASSES = {"polarity": ["0", "1"], "fine": ["1", "2", "3", "4", "5"]}
_log = logging.getLogger(__name__)


def load_transfer_data(config: ConfigDict, splitter: int = SPLITTER_VERSION) -> TaskData:
    """Reads what the config's `data` keys name. The scored texts are in none of the splits."""
    data = config.data
    if data.name not in REVIEW_SETS:
        return _own_files(config, Segmenter(version=splitter))
    from lengthxfer.data.builder import CrossLengthReviews  # TFDS is slow to import.

    source_set = CrossLengthReviews(data.name)
    target_set = CrossLengthReviews(data.target) if data.target else source_set
    source_length, target_length = data.direction.split("_to_")
    if data.score_on == "test":
        scored = _labelled(target_set.reviews(f"{target_length}_test"), data.labels)
    else:
        scored = _labelled(dev_half(target_set.reviews(f"{target_length}_train")), data.labels)
    source = _labelled(source_set.reviews(f"{source_length}_train"), data.labels)
    labelled = source.without(scored.texts)
    splits = Splits(
        _CLASSES[data.labels],
        labelled,
        stratified_folds(labelled.labels, config.seed),
        unlabelled=_without(target_set.unlabelled(target_length), scored.texts),
        unlabelled_source=_without(
            source_set.unlabelled(source_length), scored.texts + source.texts
        ),
        ratings=data.labels == "fine",
        segmenter=Segmenter(pretokenised=True, version=splitter),
    )
    return TaskData(splits, scored, source_set.checksums | target_set.checksums)


def dev_half(reviews: Sequence[Review]) -> list[Review]:
    """Takes every other review: the same for all seeds, chosen without a look at any label.

    The files that are sorted by label keep their class shares this way.
    """
    return list(reviews[::2])


def stratified_folds(labels: np.ndarray, seed: int) -> list[Fold]:
    """Splits rows by their labels alone, so copies of a text may both train and validate."""
    from sklearn.model_selection import StratifiedKFold

    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) < 2 or counts.min() < NUM_FOLDS:
        raise UserError(
            f"{NUM_FOLDS} folds need two or more classes with at least {NUM_FOLDS} training texts "
            f"each, but the classes have {counts.tolist()}"
        )
    folds = StratifiedKFold(NUM_FOLDS, shuffle=True, random_state=seed).split(labels, labels)
    return [Fold(*indices) for indices in folds]


def _own_files(config: ConfigDict, segmenter: Segmenter) -> TaskData:
    data = config.data
    pool = read_own_file(data.unlabeled, data.read, labelled=False) if data.unlabeled else None
    source, target = read_own_file(data.name, data.read), read_own_file(data.target, data.read)
    scored_texts = {text for text, _ in target.rows}
    rows = [row for row in source.rows if row[0] not in scored_texts]
    if not rows:
        raise UserError(
            "every text of data.name is in data.target too, so none is left to train on"
        )
    classes = checked_classes([label for _, label in rows])
    if data.labels == "fine" and not are_consecutive_numbers(classes):
        raise UserError(f"data.labels=fine needs consecutive whole numbers, not {quoted(classes)}")
    if unknown := {label for _, label in target.rows}.difference(classes):
        raise UserError(f"data.target has the label {min(unknown)!r}, which data.name lacks")
    for key, file in ("data.name", source), ("data.unlabeled", pool):
        if file and (shared := sum(text in scored_texts for text, _ in file.rows)):
            _log.warning(
                "warning: left out %d of the %d texts of %s, because data.target scores them",
                shared,
                len(file.rows),
                key,
            )
    checksums = {"data.name": source.checksum, "data.target": target.checksum}
    checksums |= {"data.unlabeled": pool.checksum} if pool else {}
    labelled = LabelledTexts.of(rows, classes)
    splits = Splits(
        classes,
        labelled,
        stratified_folds(labelled.labels, config.seed),
        unlabelled=_without([text for text, _ in pool.rows], scored_texts) if pool else [],
        ratings=data.labels == "fine",
        segmenter=segmenter,
    )
    return TaskData(splits, LabelledTexts.of(target.rows, classes), checksums)


def _without(texts: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    unwanted = set(unwanted)
    return [text for text in texts if text not in unwanted]


def _labelled(reviews: Sequence[Review], labels: str) -> LabelledTexts:
    return LabelledTexts(
        [review.text for review in reviews],
        np.array([getattr(review, labels) for review in reviews], np.int32),
    )
