"""Follows docs/extending.md in a copy of the package."""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toys

ROOT = Path(__file__).parents[1]
QUICK = ["--config.model.vectors=random", "--config.model.embedding_size=8"]
QUICK += ["--config.train.steps=2"]


def test_a_file_and_a_table_line_give_a_model_that_trains_saves_and_predicts(toy_data, tmp_path):
    toys.write_imdb(toy_data)
    for name in "lengthxfer", "configs":
        shutil.copytree(ROOT / name, tmp_path / name)
    page = (ROOT / "docs/extending.md").read_text()
    blocks = re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL)
    for (file, code), (table, line) in zip(blocks[::2], blocks[1::2], strict=True):
        assert len(line.splitlines()) == 1
        (tmp_path / file).write_text(code)
        text = (tmp_path / table).read_text().replace("METHODS = {\n", f"METHODS = {{\n{line}")
        (tmp_path / table).write_text(
            text.replace(
                "lengthxfer.methods import ", f"lengthxfer.methods import {Path(file).stem}, "
            )
        )

    def python(*arguments):
        options = {"cwd": tmp_path, "env": toys.environment(), "input": b"A superb film.\n"}
        return subprocess.check_output([sys.executable, *arguments], **options)

    commands = re.findall(r"```sh\npython (.*)\n", page)
    for command, kind in zip(commands, ["MeanCNN", "MeanWords"], strict=True):
        python(*command.split(), *QUICK, f"--workdir={kind}")
        record = json.loads((tmp_path / kind / "model/model.json").read_text())
        assert record["module"]["kind"].endswith(kind)
        prediction = json.loads(python("-m", "lengthxfer.cli", "predict", f"{kind}/model", "-"))
        assert len(prediction["probabilities"]) == 2
    first = toys.logged(tmp_path / "MeanCNN")[0]  # Its head starts at zero.
    assert first["entropy_loss"] == pytest.approx(0.1 * math.log(2))
    assert b"The weight of the entropy term. 0 or more." in python(
        "-m", "lengthxfer.main", "--help"
    )
