import sys

import tqdm

from lengthxfer.terminal import progress_bar


def test_a_log_gets_plain_lines_with_the_time_left_at_the_measured_rate(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(tqdm.std, "time", lambda: now)
    with (
        progress_bar("Outer", 5, "steps", shown=True),
        progress_bar("Encoding", 100, "tokens", shown=True) as bar,
    ):
        for seconds in 10, 30, 10:
            now += seconds
            bar.update(10)
    assert capsys.readouterr().err == "Encoding: 20/100 tokens, at most 02:40 left\n"


def test_a_terminal_gets_a_bar_that_leaves_no_line_behind(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for title, shown in ("Shown", True), ("Hidden", False):
        progress_bar(title, 100, "tokens", shown=shown, done=40).close()
    written = capsys.readouterr().err
    assert written.startswith("\rShown ")
    assert "40/100 tokens" in written
    assert "Hidden" not in written
    assert "\n" not in written
