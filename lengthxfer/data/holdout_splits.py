"""The second paper's splits: a tenth of the training texts stops training, then test is scored."""

import logging

import numpy as np
from ml_collections import ConfigDict

from lengthxfer.data.classes import checked_classes
from lengthxfer.data.own_files import check_name, read_own_file
from lengthxfer.data.splits import LabelledTexts, Splits, TaskData
from lengthxfer.data.text_sets import TEXT_SETS, TextSet
from lengthxfer.errors import UserError
from lengthxfer.keys import one_of

_log = logging.getLogger(__name__)


def check_set(name: str, variant: str) -> None:
    """Refuses a name that is no set and no file, without reading anything."""
    check_name("data.name", name, TEXT_SETS)
    if variant and name not in TEXT_SETS:
        raise UserError("data.variant applies to named sets, not to a file of your own")
    if variant:
        one_of(TEXT_SETS[name].variants).check("data.variant", variant)


def has_own_test(data: ConfigDict) -> bool:
    """Tells whether a set comes with its test texts. Else they depend on the `data` keys."""
    text_set = TEXT_SETS.get(data.name)
    return bool(text_set and "test" in text_set.variants[text_set.choose(data.variant)].splits)


def load_holdout_data(config: ConfigDict) -> TaskData:
    """Reads what the config's `data` keys name. Splits and samples are the same for every seed."""
    data, name, variant = config.data, config.data.name, config.data.variant
    text_set = TEXT_SETS.get(name, TextSet({}))
    if name in TEXT_SETS:
        from lengthxfer.data.builder import LabelledTextSet  # TFDS is slow to import.

        variant = text_set.choose(variant)
        chosen = text_set.variants[variant]
        builder = LabelledTextSet(chosen)
        rows = {split: builder.rows(split) for split in chosen.splits}
        description, checksums = chosen.description, builder.checksums
    else:
        file = read_own_file(name, data.read)
        rows, description, checksums = {"train": file.rows}, name, {"data.name": file.checksum}
    fewest_words = max(1, text_set.min_words if data.min_words is None else data.min_words)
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
    training, validation = _split(_sample(training.without(test.texts), data.train_texts), 0.1)
    scored = _sample(test, data.test_texts) if data.score_on == "test" else validation
    training = training.without(scored.texts)
    if not (len(set(training.labels)) > 1 and validation.texts and scored.texts):
        raise UserError(
            f"too few texts are left ({len(training.texts)} to train on, {len(scored.texts)} to "
            "score); see data.min_words and data.train_texts"
        )
    splits = Splits.of(classes, training, validation, ratings=text_set.ratings)
    return TaskData(splits, scored, checksums, variant, description)


def _stratified_order(labels: np.ndarray) -> np.ndarray:
    """Returns a fixed shuffle in which every run of texts has about the class shares of all."""
    random = np.random.default_rng(0)
    ranks = np.zeros(len(labels))
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        ranks[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.argsort(ranks, kind="stable")


def _split(data: LabelledTexts, share: float) -> tuple[LabelledTexts, LabelledTexts]:
    held_out, rest = np.split(_stratified_order(data.labels), [round(share * len(data.texts))])
    return data.take(np.sort(rest)), data.take(np.sort(held_out))


def _sample(data: LabelledTexts, count: int | None) -> LabelledTexts:
    return data.take(np.sort(_stratified_order(data.labels)[:count]))
