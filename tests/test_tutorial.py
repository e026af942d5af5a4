import csv
import re
import shlex
from pathlib import Path

from lengthxfer.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_runs(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    commands = []
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            offline = ["--config.model.vectors=random"] * (arguments[0] == "train")
            assert (program, main([*arguments, *offline])) == ("lengthxfer", 0)
            commands.append(arguments[0])
    assert commands == ["train", "predict", "evaluate", "explain", "train", "predict", "export"]
    with Path("answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    accuracy = sum(row["id"].startswith(row["label"]) for row in rows) / 80
    constant = max(sum(row["id"].startswith(x) for row in rows) for x in ("good", "bad")) / 80
    assert len(rows) == 80
    assert accuracy > constant + 0.15  # Guessing alone would often clear the constant answer.
    assert f"Accuracy {accuracy:.3f} on 80 texts" in capfd.readouterr().out
    assert {"scores.png", "mistakes.csv", "reviews.html", "sentences.jsonl"} <= {
        x.name for x in Path().iterdir()
    }
