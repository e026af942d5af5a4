import numpy as np
import pytest

from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from lengthxfer.data.splits import LabelledTexts

TEXTS = [f"the cafe's dish {i}, again" for i in range(20)]
COPIES = [
    str.upper,
    lambda text: text.replace("cafe", "café"),
    lambda text: f"<p>{text}</p>".replace("'", "&#39;"),
    lambda text: text.replace(",", " ,").replace("'", "\u2019") + "!",
    lambda text: text.replace("dish", "\uff44i\u200bsh"),
]


@pytest.mark.parametrize("copy", COPIES)
def test_copies_that_read_alike_stay_on_one_side(copy):
    texts, labels = [*TEXTS, *map(copy, TEXTS)], [0, 1] * 20
    splits, _ = split_own_texts(OwnTexts(texts, labels))
    held = np.isin(texts, splits.validation().texts)
    assert held.sum() == 8
    assert held[:20].tolist() == held[20:].tolist()
    folds = LabelledTexts(texts[:39], np.array(labels[:39])).stratified(3)
    assert folds[:19].tolist() == folds[20:].tolist()
    own = OwnTexts(TEXTS, labels[:20], TEXTS[:3], texts[20:22], labels[:2])
    splits, warnings = split_own_texts(own)
    assert "2 of the labelled target texts are training texts too" in warnings[0]
    assert splits.unlabelled == TEXTS[2:3]


def test_texts_without_letters_are_not_all_copies():
    texts = [chr(0x1F600 + i) for i in range(20)]
    splits, _ = split_own_texts(OwnTexts(texts, [0, 1] * 10))
    assert len(splits.validation().texts) == 4
