from lengthxfer.terminal import table


def test_labels_stay_text_and_line_up_in_any_script():
    rows = [["좋음", 1200, 0.5], ["007", 3, 1.0], ["1e3", 0, 0.25], ["\x1b[2J", 10, 0.0]]
    assert table(["", "1.50", "F1"], rows).splitlines() == [
        "            1.50     F1",
        "좋음       1,200  0.500",
        "007            3  1.000",
        "1e3            0  0.250",
        "'\\x1b[2J'     10  0.000",
    ]


def test_a_row_keeps_its_indent():
    rows = [["model", "0.5 +/- 0.1"], ["  before", "0.4"]]
    assert table(["", "AUC"], rows, align="left").splitlines() == [
        "          AUC",
        "model     0.5 +/- 0.1",
        "  before  0.4",
    ]
