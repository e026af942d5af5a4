"""The papers' tables and figures come from the committed cells, and the docs show those."""

import runpy
import sys
from pathlib import Path

import pytest

from lengthxfer.sweeps import runner

ROOT = Path(__file__).parents[1]
PATTERNS = ("transfer_table*.py", "transfer_figure*.py", "transfer_oracle.py")
SCRIPTS = [path for each in PATTERNS for path in sorted((ROOT / "experiments").glob(each))]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_page_shows_what_a_script_rebuilds(script, monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [script.name])
    monkeypatch.setattr("figures.FOLDER", tmp_path)
    monkeypatch.setattr(runner, "run_cells", lambda *_, **__: pytest.fail("a cell is missing"))
    runpy.run_path(str(script))["main"]()

    page = (ROOT / "docs/transfer-paper.md").read_text()
    tables = capsys.readouterr().out.split("\n\n")[:-1]
    plots = [f"(figures/{path.name})" for path in tmp_path.iterdir()]
    assert tables or plots
    for shown in [f"experiments/{script.name}", *tables, *plots]:
        assert shown in page
