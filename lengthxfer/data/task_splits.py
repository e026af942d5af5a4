"""The tasks' splits: what is trained on, what stops training, and what is scored.

The transfer task has five folds of the source's texts. The classify task holds out a tenth.
"""

import logging
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from lengthxfer.data.classes import are_consecutive_numbers, checked_classes
from lengthxfer.data.named_sets import REVIEW_SETS, TEXT_SETS, Review, TextSet
from lengthxfer.data.own_sets import (
    REGISTERED,
    OwnFile,
    check_name,
    read_own_file,
    read_registered,
    split_of,
)
from lengthxfer.data.splits import (
    LabelledTexts,
    Splits,
    TaskData,
    stratified_folds,
    stratified_order,
)
from lengthxfer.errors import UserError, quoted
from lengthxfer.keys import one_of
from lengthxfer.text.segments import Segmenter
from lengthxfer.text.sentences import SPLITTER_VERSION

_CLASSES = {"polarity": ["0", "1"], "fine": ["1", "2", "3", "4", "5"]}
Row = TypeVar("Row")
_log = logging.getLogger(__name__)


def load_transfer_data(
    name: str,
    *,
    target: str = "",
    direction: str = "short_to_long",
    labels: str = "polarity",
    score_on: str = "test",
    unlabeled: str = "",
    read: str = "",
    seed: int = 0,
    splitter: int = SPLITTER_VERSION,
) -> TaskData:
    """Reads what the `data` keys of these names say. The scored texts are in none of the splits."""
    lengths, target = direction.split("_to_"), target or name
    if name in REVIEW_SETS:
        return _reviews(name, target, lengths, labels, score_on, seed, splitter)
    if name in REGISTERED:
        files = _registered(name, target, lengths, score_on)
    else:
        pool = read_own_file(unlabeled, read, labelled=False) if unlabeled else None
        files = read_own_file(name, read), read_own_file(target, read), pool
        _warn_of_overlap(*files)
    return _own_texts(*files, labels == "fine", seed, Segmenter(version=splitter))


def dev_half(rows: Sequence[Row]) -> list[Row]:
    """Takes every other row: the same for all seeds, chosen without a look at any label.

    The files that are sorted by label keep their class shares this way.
    """
    return list(rows[::2])


def _reviews(
    name: str, target: str, lengths: list[str], labels: str, score_on: str, seed: int, splitter: int
) -> TaskData:
    from lengthxfer.data.builder import CrossLengthReviews  # TFDS is slow to import.

    source_set = CrossLengthReviews(name)
    target_set = source_set if target == name else CrossLengthReviews(target)
    source_length, target_length = lengths
    if score_on == "test":
        scored = _labelled(target_set.reviews(f"{target_length}_test"), labels)
    else:
        scored = _labelled(dev_half(target_set.reviews(f"{target_length}_train")), labels)
    source = _labelled(source_set.reviews(f"{source_length}_train"), labels)
    labelled = source.without(scored.texts)
    splits = Splits(
        _CLASSES[labels],
        labelled,
        stratified_folds(labelled.labels, seed),
        unlabelled=_without(target_set.unlabelled(target_length), scored.texts),
        unlabelled_source=_without(
            source_set.unlabelled(source_length), scored.texts + source.texts
        ),
        ratings=labels == "fine",
        segmenter=Segmenter(pretokenised=True, version=splitter),
    )
    return TaskData(splits, scored, source_set.checksums | target_set.checksums)


def _registered(
    name: str, target: str, lengths: list[str], score_on: str
) -> tuple[OwnFile, OwnFile, OwnFile | None]:
    """Returns the source's training split, the target's scored one, and its unlabelled texts."""
    sources = read_registered(name)
    targets = sources if target == name else read_registered(target)
    source_length, length = lengths
    scored = split_of(targets, f"{length}_{'test' if score_on == 'test' else 'train'}", target)
    if score_on == "dev":
        scored = OwnFile(dev_half(scored.rows), scored.checksum)
    pool = targets.get(f"{length}_unlabeled", targets.get(f"{length}_train"))
    return split_of(sources, f"{source_length}_train", name), scored, pool


def _warn_of_overlap(source: OwnFile, target: OwnFile, pool: OwnFile | None) -> None:
    scored_texts = {text for text, _ in target.rows}
    for key, file in ("data.name", source), ("data.unlabeled", pool):
        if file and (shared := sum(text in scored_texts for text, _ in file.rows)):
            _log.warning(
                "warning: left out %d of the %d texts of %s, because data.target scores them",
                shared,
                len(file.rows),
                key,
            )


def _own_texts(
    source: OwnFile,
    target: OwnFile,
    pool: OwnFile | None,
    ratings: bool,
    seed: int,
    segmenter: Segmenter,
) -> TaskData:
    scored_texts = {text for text, _ in target.rows}
    rows = [row for row in source.rows if row[0] not in scored_texts]
    if not rows:
        raise UserError(
            "every text of data.name is in data.target too, so none is left to train on"
        )
    classes = checked_classes([label for _, label in rows])
    if ratings and not are_consecutive_numbers(classes):
        raise UserError(f"data.labels=fine needs consecutive whole numbers, not {quoted(classes)}")
    if unknown := {label for _, label in target.rows}.difference(classes):
        raise UserError(f"data.target has the label {min(unknown)!r}, which data.name lacks")
    checksums = {"data.name": source.checksum, "data.target": target.checksum}
    checksums |= {"data.unlabeled": pool.checksum} if pool else {}
    labelled = LabelledTexts.of(rows, classes)
    splits = Splits(
        classes,
        labelled,
        stratified_folds(labelled.labels, seed),
        unlabelled=_without([text for text, _ in pool.rows], scored_texts) if pool else [],
        ratings=ratings,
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


def check_set(name: str, variant: str) -> None:
    """Refuses a name that is no set and no file, without reading anything."""
    check_name("data.name", name, [*TEXT_SETS, *REGISTERED])
    if variant and name not in TEXT_SETS:
        raise UserError("data.variant applies to our named sets, not to data of your own")
    if variant:
        one_of(TEXT_SETS[name].variants).check("data.variant", variant)


def has_own_test(name: str, variant: str) -> bool:
    """Tells whether a set comes with its test texts. Else they depend on the `data` keys."""
    text_set = TEXT_SETS.get(name)
    return bool(text_set and "test" in text_set.variants[text_set.choose(variant)].splits)


def load_holdout_data(
    name: str,
    *,
    variant: str = "",
    read: str = "",
    min_words: int | None = None,
    train_texts: int | None = None,
    test_texts: int | None = None,
    score_on: str = "test",
) -> TaskData:
    """Reads what the `data` keys of these names say. No split or sample depends on the seed."""
    text_set = TEXT_SETS.get(name, TextSet({}))
    if name in TEXT_SETS:
        from lengthxfer.data.builder import LabelledTextSet  # TFDS is slow to import.

        variant = text_set.choose(variant)
        chosen = text_set.variants[variant]
        builder = LabelledTextSet(chosen)
        rows = {split: builder.rows(split) for split in chosen.splits}
        description, checksums = chosen.description, builder.checksums
    elif name in REGISTERED:
        files = read_registered(name)
        files = {x: split_of(files, x, name) for x in ("train", *files.keys() & {"test"})}
        rows, description = {split: file.rows for split, file in files.items()}, name
        checksums = {f"{name}/{split}": file.checksum for split, file in files.items()}
    else:
        file = read_own_file(name, read)
        rows, description, checksums = {"train": file.rows}, name, {"data.name": file.checksum}
    fewest_words = max(1, text_set.min_words if min_words is None else min_words)
    classes = checked_classes([label for each in rows.values() for _, label in each])
    if text_set.ratings:
        if unknown := set(classes).difference("12345"):
            raise UserError(f"{name} has ratings other than 1 to 5, such as {min(unknown)!r}")
        classes = list("12345")

    def long_enough(split: str) -> LabelledTexts:
        kept = [row for row in rows[split] if len(row[0].split(None, fewest_words)) >= fewest_words]
        rule = f"have {fewest_words} or more words" if fewest_words > 1 else "are not blank"
        _log.info("%s: %d of %d texts %s", split, len(kept), len(rows[split]), rule)
        return LabelledTexts.of(kept, classes)

    training = long_enough("train")
    training, test = (training, long_enough("test")) if "test" in rows else _split(training, 0.2)
    training, validation = _split(_sample(training.without(test.texts), train_texts), 0.1)
    scored = _sample(test, test_texts) if score_on == "test" else validation
    training = training.without(scored.texts)
    if not (len(set(training.labels)) > 1 and validation.texts and scored.texts):
        raise UserError(
            f"too few texts are left ({len(training.texts)} to train on, {len(scored.texts)} to "
            "score); see data.min_words and data.train_texts"
        )
    splits = Splits.of(classes, training, validation, ratings=text_set.ratings)
    return TaskData(splits, scored, checksums, variant, description)


def _split(data: LabelledTexts, share: float) -> tuple[LabelledTexts, LabelledTexts]:
    held_out, rest = np.split(stratified_order(data.labels), [round(share * len(data.texts))])
    return data.take(np.sort(rest)), data.take(np.sort(held_out))


def _sample(data: LabelledTexts, count: int | None) -> LabelledTexts:
    return data.take(np.sort(stratified_order(data.labels)[:count]))
