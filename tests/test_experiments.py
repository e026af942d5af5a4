"""The papers' tables and figures come from the committed cells, and the docs show those."""

import runpy
import sys
from pathlib import Path

import pytest

from lengthxfer.sweeps import runner

ROOT = Path(__file__).parents[1]
SHOWN = ("transfer_table*", "transfer_figure*", "transfer_oracle")
SHOWN += ("encoder_figure1", "encoder_table[123]", "encoder_pretraining")
SHOWN += ("encoder_rates", "encoder_timing")
SCRIPTS = [path.stem for x in SHOWN for path in sorted((ROOT / "experiments").glob(f"{x}.py"))]


@pytest.fixture
def run(monkeypatch, tmp_path):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / f"experiments/{name}.py"))["main"]()

    monkeypatch.syspath_prepend(ROOT / "experiments")
    monkeypatch.setattr("figures.FOLDER", tmp_path)
    monkeypatch.chdir(tmp_path)
    return script


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_page_shows_what_a_script_rebuilds(name, run, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(runner, "run_cells", lambda *_, **__: pytest.fail("a cell is missing"))
    run(name)
    page = (ROOT / f"docs/{name.split('_')[0]}-paper.md").read_text()
    tables = capsys.readouterr().out.split("\n\n")[:-1]
    plots = [f"(figures/{path.name})" for path in tmp_path.glob("*.png")]
    assert tables or plots
    for shown in [f"experiments/{name}.py", *tables, *plots]:
        assert shown in page


@pytest.mark.parametrize(
    ("name", "override"),
    [
        ("transfer_table5", "model.name=cnn"),
        ("transfer_figure4", "data.score_on=dev"),
        ("transfer_oracle", "seed=1"),
    ],
)
def test_an_override_that_would_falsify_a_table_is_refused(name, override, run, capsys):
    with pytest.raises(SystemExit, match="1"):
        run(name, f"--config.{override}", "--dry-run")
    assert f"fixes {override.split('=')[0]}" in capsys.readouterr().err


def test_an_override_leaves_the_docs_figures_alone(run, tmp_path):
    run("transfer_figure5", "--config.seed=0")
    assert [path.parent for path in tmp_path.rglob("*.png")] == [tmp_path / "runs/figures"]


def test_tuning_bert_trains_only_its_row(run, capsys):
    with pytest.raises(SystemExit):
        run("transfer_table1", "--config.model.tuned_layers=2", "--dry-run")
    assert "12 of 60 cells are left" in capsys.readouterr().err
