"""The docs show what the scripts print from the store, and the store notices stale results."""

import ast
import dataclasses
import importlib
import re
import sys
from pathlib import Path

import pytest
from etils import epath

from experiments.common import figures, store
from experiments.common.configs import make_config
from experiments.common.sweep import Sweep
from experiments.design_choices import recipe
from experiments.speed.workloads.configs import benchmark_result
from lengthxfer import keys
from lengthxfer.errors import UserError
from lengthxfer.methods.table import METHODS
from lengthxfer.sweeps import runner
from lengthxfer.tasks import TASKS

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT / "experiments").with_suffix("").parts): path.read_text()
    for path in sorted((ROOT / "experiments").rglob("*.py"))
}
SCRIPTS = [name for name, text in FILES.items() if 'if __name__ == "__main__"' in text]
README = (ROOT / "README.md").read_text()
PAGES = [path.read_text() for path in (ROOT / "docs").glob("*.md")]
ARGUMENTS = {"design_choices.recipe": ["best", "shares"]}  # Its other studies have no table there.
# The docs give these scripts' figures in sentences.
IN_PROSE = {"speed.corpus_memory", "speed.one_fold", "speed.shipped_run"}
LIVE = {"benchmark", "accelerator"}  # They measure whenever they run.
DEMO = {"config": "demo", "model.name": "tfidf"}


class NotInTheStoreError(Exception):
    """A script needs a result that is missing or stale."""


@pytest.fixture
def run(monkeypatch, tmp_path):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        importlib.import_module(f"experiments.{name}").main()

    def refuse_to_measure(result, measure):
        raise NotInTheStoreError(f"{result.path}: {result.why_stale() or 'missing'}")

    def refuse_to_train(config, workdir):
        raise NotInTheStoreError(workdir.name)

    monkeypatch.setattr(store, "_measure", refuse_to_measure)
    monkeypatch.setattr(runner, "_set_aside", lambda cell, runs: refuse_to_measure(cell, None))
    monkeypatch.setattr(runner, "train", refuse_to_train)
    monkeypatch.setattr(figures, "FOLDER", tmp_path)
    monkeypatch.chdir(tmp_path)
    return script


@pytest.fixture
def trainings(monkeypatch, tmp_path):
    """Gives an empty store, and lists the models that it trains. They train in this process."""
    trained = []

    def train(config, workdir):
        trained.append(config.model.name)
        return TASKS[config.task].run(config, workdir)

    monkeypatch.setattr(runner, "train", train)
    monkeypatch.setattr(store, "RESULTS", epath.Path(tmp_path / "results"))
    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.chdir(tmp_path)
    return trained


def change_a_default(monkeypatch):
    changed = [
        dataclasses.replace(key, default=1) if key.name == "seed" else key
        for key in keys.TASK_KEYS["transfer"]
    ]
    monkeypatch.setitem(keys.TASK_KEYS, "transfer", changed)
    return "seed is 0 there and 1 here"


def raise_a_version(monkeypatch):
    entry = METHODS["tfidf"]
    monkeypatch.setitem(METHODS, "tfidf", dataclasses.replace(entry, version=entry.version + 1))
    return f"version {entry.version} of the method, not {entry.version + 1}"


def plain(markdown):
    """Drops the bold type and the spacing within tables, which a page may choose."""
    return re.sub(r" *\| *", "|", markdown.replace("**", ""))


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name not in LIVE])
def test_the_pages_show_what_a_script_prints_from_the_store(name, run, tmp_path, capsys):
    run(name, *ARGUMENTS.get(name, ()))
    printed = capsys.readouterr().out
    tables = [block + "\n" for block in printed.split("\n\n") if block.startswith("|")]
    plots = [f"(figures/{path.name})" for path in tmp_path.glob("*.png")]
    assert printed if name in IN_PROSE else tables or plots
    pages = [page for page in PAGES if f"python -m experiments.{name}" in page]
    assert pages
    shown = plain("\n".join([README, *pages]))
    for each in [*tables, *plots]:
        assert plain(each) in shown


def test_the_recipes_other_studies_are_stored(run, capsys):
    run("design_choices.recipe", "ratings", "fast", "tuned")
    assert capsys.readouterr().out.count("\n\n") == 3


def test_the_stored_benchmark_is_current():
    assert benchmark_result("avx2").is_current()
    reasons = set(benchmark_result("avx512").why_stale().split("; "))
    assert reasons == {"it had version 1 of the pretraining rows, not 2"}  # Rows the docs omit.


def test_every_import_from_the_package_exists_even_in_a_function_that_the_store_spares():
    for name, text in FILES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lengthxfer"):
                module = importlib.__import__(node.module, fromlist=[x.name for x in node.names])
                assert all(hasattr(module, each.name) for each in node.names), name


def test_no_file_imports_a_script():
    scripts = {f"experiments.{name}" for name in SCRIPTS}
    for name, text in FILES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                imported = {node.module, *(f"{node.module}.{x.name}" for x in node.names)}
                assert not imported & scripts, name


@pytest.mark.parametrize(
    ("name", "override"),
    [("table5", "model.name=cnn"), ("figure4", "data.score_on=dev"), ("oracle", "seed=1")],
)
def test_an_override_that_would_falsify_a_table_is_refused(name, override, run):
    with pytest.raises(UserError, match=f"fixes {override.split('=')[0]}"):
        run(f"transfer_paper.{name}", f"--config.{override}", "--dry-run")


def test_an_override_leaves_the_docs_figures_alone(run, tmp_path):
    run("transfer_paper.figure5", "--config.seed=0")
    assert [path.parent for path in tmp_path.rglob("*.png")] == [tmp_path / "runs/figures"]


def test_tuning_bert_trains_only_its_row(run, capsys):
    with pytest.raises(SystemExit):
        run("transfer_paper.table1", "--config.model.tuned_layers=2", "--dry-run")
    assert "12 of 60 cells are left" in capsys.readouterr().err


def test_a_fine_tuning_is_stale_when_its_pretraining_is(run, monkeypatch, capsys):
    changed = [
        dataclasses.replace(key, default=64) if key.name == "data.length" else key
        for key in keys.TASK_KEYS["pretrain"]
    ]
    monkeypatch.setitem(keys.TASK_KEYS, "pretrain", changed)
    with pytest.raises(SystemExit):
        run("encoder_paper.rates", "--dry-run")
    assert len(re.findall("stale, .*data.length is 128 there and 64", capsys.readouterr().out)) == 6


@pytest.mark.parametrize("change", [change_a_default, raise_a_version])
def test_a_stale_measurement_is_reported_and_made_again(change, trainings, monkeypatch, capsys):
    @store.stored("runs")
    def describe_run(config):
        results = store.run(config)
        return {"seed": results["config"]["seed"], "version": results["code_versions"]["method"]}

    first = describe_run(make_config(DEMO))
    assert describe_run(make_config(DEMO)) == first
    assert len(trainings) == 1
    reason = change(monkeypatch)
    assert describe_run(make_config(DEMO)) != first  # So the old workdir was not reused either.
    assert re.search(f"stale, since .*{reason}; measuring", capsys.readouterr().err)
    describe_run(make_config(DEMO))
    assert len(trainings) == 2


@pytest.mark.parametrize("change", [change_a_default, raise_a_version])
def test_a_stale_cell_is_reported_and_trained_again(change, trainings, monkeypatch, capsys):
    first = Sweep([DEMO])[DEMO]
    assert Sweep([DEMO])[DEMO] == first
    assert len(trainings) == 1
    reason = change(monkeypatch)
    assert Sweep([DEMO])[DEMO] != first
    assert reason in capsys.readouterr().err
    Sweep([DEMO])
    assert len(trainings) == 2


def test_allowing_stale_cells_keeps_them_and_trains_the_missing_ones(
    trainings, monkeypatch, capsys
):
    first, other = Sweep([DEMO])[DEMO], DEMO | {"model.name": "bow"}
    reason = raise_a_version(monkeypatch)
    monkeypatch.setattr(sys, "argv", ["script", "--allow-stale"])
    assert Sweep([DEMO, other])[DEMO] == first
    assert trainings == ["tfidf", "bow"]
    assert reason in capsys.readouterr().err


@pytest.mark.usefixtures("_few_texts_calibrate")
def test_a_network_trains_through_the_store(trainings):
    row = {"config": "demo", "model.name": "cnn", "model.embedding_size": 16, "model.filters": 8}
    config = make_config(row | recipe.ON_DEV | {"train.steps": 8})
    scores = recipe.ablation(config)
    assert recipe.ablation(config) == scores
    assert trainings == ["cnn"]
    results = store.run(config)  # The script restored this run's fold, and must score it alike.
    assert results["steps"] == 8
    assert scores["auc"] == pytest.approx(results["auc"], abs=1e-4)
    assert scores["unlabeled"] == pytest.approx(results["accuracy"], abs=1e-4)
    assert scores["none"] == pytest.approx(
        results["folds"][0]["uncalibrated"]["accuracy"], abs=1e-4
    )
