import pytest

from lengthxfer.data.own_sets import read_own_file
from lengthxfer.data.own_splits import OwnTexts, split_own_texts
from tests import toys


@pytest.mark.parametrize(
    ("label", "looks_alike"),
    [
        ("Not bad", True),
        ("notbad", True),
        ("not bad.", True),
        ("\uff4eot bad", True),
        ("bad", False),
    ],
)
def test_labels_that_look_alike_draw_one_warning_from_the_estimator_and_from_a_config(
    label, looks_alike, tmp_path, caplog
):
    texts, labels = [f"text {i}" for i in range(20)], ["not bad", label] * 10
    _, warnings = split_own_texts(OwnTexts(texts, labels))
    assert sum("are different classes" in each for each in warnings) == looks_alike
    toys.write_table(tmp_path / "own.csv", text=texts, label=labels)
    read_own_file(str(tmp_path / "own.csv"), "")
    assert caplog.text.count("are different classes") == looks_alike
