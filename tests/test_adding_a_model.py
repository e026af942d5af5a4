"""Follows docs/adding-a-model.md in a copy of the package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests import toys

ROOT = Path(__file__).parents[1]
QUICK = ["--config.model.vectors=random", "--config.model.embedding_size=8"]
QUICK += ["--config.train.steps=2"]


def test_both_examples_train_save_and_predict(toy_data, tmp_path):
    toys.write_imdb(toy_data)
    for name in "lengthxfer", "configs":
        shutil.copytree(ROOT / name, tmp_path / name)
    page = (ROOT / "docs/adding-a-model.md").read_text()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        with (tmp_path / name).open("a") as file:
            file.write(code)

    def python(*arguments):
        options = {"cwd": tmp_path, "env": toys.environment(), "input": b"A superb film.\n"}
        return subprocess.check_output([sys.executable, *arguments], **options)

    commands = re.findall(r"```sh\npython (.*)\n", page)
    for command, kind in zip(commands, ["MeanCNN", "MeanWords"], strict=True):
        python(*command.split(), *QUICK, f"--workdir={kind}")
        record = json.loads((tmp_path / kind / "model/model.json").read_text())
        assert record["module"]["kind"] == kind
        answer = json.loads(python("-m", "lengthxfer.cli", "predict", f"{kind}/model", "-"))
        assert len(answer["probabilities"]) == 2
