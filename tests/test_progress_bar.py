from lengthxfer import progress_bar


def test_a_log_gets_plain_lines_with_the_time_left_at_the_measured_rate(monkeypatch, capsys):
    clock = iter([0, 10, 40, 50])
    monkeypatch.setattr(progress_bar.time, "monotonic", lambda: next(clock))
    with progress_bar.ProgressBar("Encoding", 100, "tokens", shown=True) as bar:
        for _ in range(3):
            bar.advance(10)
    assert capsys.readouterr().err == "Encoding: 20/100 tokens, at most 02:40 left\n"
