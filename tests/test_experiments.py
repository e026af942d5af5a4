"""The docs show what the results files hold, and a script writes its file."""

import ast
import hashlib
import importlib
import re
import sys
from pathlib import Path

import pytest

from tests import toys

ROOT = Path(__file__).parents[1]
EXPERIMENTS, FIGURES = ROOT / "experiments", ROOT / "docs/figures"
CODE = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for path in sorted(EXPERIMENTS.rglob("[!_]*.py"))
}
RESULTS = {path.name: path.read_text("utf-8") for path in sorted(EXPERIMENTS.glob("results/*"))}
DOCS = {path.name: path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md"))}
README = (ROOT / "README.md").read_text("utf-8")
TOY_RESULTS = Path("results/transfer_paper.figure5.md")
TOY_FIGURE = Path("figures/accuracy_by_topics.png")
NOT_MEASURED = r"<!-- Not measured\. -->\n+(\|.*\n)+"
# A cell such as "0.75", "+1.2, p = 0.03" or "9.7 s, 0.7 GB", outside the first column.
NUMERIC_CELL = r"(?m)^\|[^|]*\|(.*\|)?[-+]?\d"


def tables(markdown):
    """Lists the tables, without the bold type and the spacing, which a page may choose."""
    found = re.findall(r"(?m)(?:^\|.*\n?)+", markdown.replace("**", ""))
    return [re.sub(r" *\| *", "|", table).strip() for table in found]


def tables_for_the_docs(results):
    return tables(results.partition("## Further numbers")[0])


def fields(results):
    return dict(re.findall(r"(?m)^- (\w+): (.+)", results))


def checksums(results):
    return re.findall(r"(?m)^- Figure: `docs/figures/(.+)`, SHA-256 (\w+)", results)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cites(page, name):
    return f"experiments/results/{name})" in page


@pytest.mark.parametrize("name", RESULTS)
def test_a_results_file_is_cited_by_a_page_that_shows_its_figures(name):
    pages = "\n".join(page for page in DOCS.values() if cites(page, name))
    assert pages
    assert [x for x, _ in checksums(RESULTS[name]) if f"(figures/{x})" not in pages] == []


@pytest.mark.parametrize(
    "name", ["README.md", *(x for x, page in DOCS.items() if "experiments/results/" in page)]
)
def test_a_pages_numeric_tables_come_from_the_results_files_that_it_cites(name):
    page = DOCS.get(name, README)
    cited = [text for file, text in RESULTS.items() if page is README or cites(page, file)]
    known = [table for text in cited for table in tables_for_the_docs(text)]
    shown = [x for x in tables(re.sub(NOT_MEASURED, "", page)) if re.search(NUMERIC_CELL, x)]
    assert [table for table in shown if table not in known] == []


@pytest.mark.parametrize("name", RESULTS)
def test_a_results_file_says_where_it_came_from(name):
    found = fields(RESULTS[name])
    assert re.match(r"\d{4}-\d\d-\d\d", found["Date"])
    assert re.search(r"\b[0-9a-f]{7}\b", found["Commit"])
    assert found["Hardware"].strip()
    command = re.match(r"`python (?:-m )?(experiments[\w./]+?)(?:\.py)?[ `]", found["Command"])
    script = command[1].replace("/", ".")
    assert script in CODE
    assert f"experiments.{name}".startswith(f"{script}.")


def test_every_script_has_a_results_file():
    scripts = [name for name, text in CODE.items() if "script.start(main)" in text]
    assert scripts
    assert {f"{x.removeprefix('experiments.')}.md" for x in scripts} <= set(RESULTS)


def test_every_figure_is_the_one_that_its_script_drew():
    recorded = [each for text in RESULTS.values() for each in checksums(text)]
    assert sorted(recorded) == sorted((path.name, sha256(path)) for path in FIGURES.iterdir())


@pytest.mark.parametrize("name", CODE)
def test_a_file_imports_even_what_only_its_functions_import_from_the_package(name):
    for node in ast.walk(ast.parse(CODE[name])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lengthxfer"):
            module = importlib.__import__(node.module, fromlist=[x.name for x in node.names])
            assert [x.name for x in node.names if not hasattr(module, x.name)] == []
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "transformers"):
            raise
        pytest.skip(f"it needs the extra {error.name}")


@pytest.fixture
def trained(monkeypatch, tmp_path):
    """Gives an empty `runs/`, and lists the models that train there. They train in this process."""
    from lengthxfer.sweeps import runner
    from lengthxfer.tasks import TASKS

    names = []

    def train(cell, workdir):
        names.append(cell.config.model.name)
        return TASKS[cell.config.task].run(cell.config, workdir)

    monkeypatch.setattr(runner, "train", train)
    monkeypatch.chdir(tmp_path)
    return names


@pytest.fixture
def figure5(trained, toy_data, monkeypatch):
    """Runs a script that has a sweep, a cached measurement, a table and a figure, on toys."""
    from experiments.common import results, script
    from experiments.transfer_paper import figure5, paper
    from lengthxfer import console

    toys.write_reviews(toy_data / "clt/restaurants")
    TOY_FIGURE.parent.mkdir()
    monkeypatch.setattr(results, "FOLDER", TOY_RESULTS.parent)
    monkeypatch.setattr(results, "FIGURES", TOY_FIGURE.parent)
    monkeypatch.setattr(console, "set_up_process", lambda: None)
    for title, name in ("CNN", "bow"), ("LeTraNets", "tfidf"):
        monkeypatch.setitem(paper.SYSTEMS, title, {"model.name": name, "train.folds": 1})

    def exit_status(*arguments):
        monkeypatch.setattr(results, "report", results.Report())
        monkeypatch.setattr(sys, "argv", ["figure5", *arguments])
        with pytest.raises(SystemExit) as end:
            script.start(figure5.main)
        return end.value.code or 0

    return exit_status


def test_a_script_writes_what_it_prints_with_its_origin(figure5, capsys):
    assert figure5() == 0
    written = TOY_RESULTS.read_text("utf-8")
    assert len(tables_for_the_docs(written)) == 1
    assert sorted(tables(written)) == sorted(tables(capsys.readouterr().out))
    assert checksums(written) == [(TOY_FIGURE.name, sha256(TOY_FIGURE))]
    assert fields(written)["Command"] == "`python -m experiments.transfer_paper.figure5`"
    assert re.search(r"JAX devices: \d", fields(written)["Hardware"])


def test_a_resumed_script_repeats_nothing_and_keeps_the_origins(figure5, trained, monkeypatch):
    from experiments.common import results

    def on(day):
        monkeypatch.setattr(results, "origin", lambda: {"Date": day})

    on("Monday")
    assert figure5("--shard=0/2") == 0
    on("Tuesday")
    assert figure5() == 0
    on("Wednesday")
    assert figure5() == 0
    assert trained == ["bow", "tfidf"]
    assert fields(TOY_RESULTS.read_text("utf-8"))["Date"] == "Monday; Tuesday"


@pytest.mark.parametrize("argument", ["--config.seed=1", "--shard=0/1", "--dry-run"])
def test_a_trial_writes_neither_results_nor_figures(argument, figure5):
    assert figure5(argument) == 0
    assert not TOY_RESULTS.exists()
    assert not TOY_FIGURE.exists()


def test_an_override_that_would_falsify_a_table_is_refused(figure5, capsys):
    assert figure5("--config.model.name=cnn") == 1
    assert "fixes model.name" in capsys.readouterr().err


@pytest.mark.usefixtures("_few_texts_calibrate")
def test_a_measurement_scores_a_restored_network_as_its_run_did(trained):
    from experiments.common import configs, training
    from experiments.design_choices import recipe

    row = {"config": "demo", "model.name": "cnn", "model.embedding_size": 16, "model.filters": 8}
    config = configs.make_config(row | recipe.ON_DEV | {"train.steps": 8})
    scores = recipe.ablation(config)
    assert recipe.ablation(config) == scores
    assert trained == ["cnn"]
    run = training.run(config)
    expected = run["auc"], run["accuracy"], run["folds"][0]["uncalibrated"]["accuracy"]
    assert [scores[x] for x in ("auc", "unlabeled", "none")] == pytest.approx(expected, abs=1e-4)


def test_the_accelerators_checks_refuse_a_cpu(monkeypatch):
    from experiments import accelerator

    monkeypatch.setattr(sys, "argv", ["accelerator"])
    monkeypatch.setattr(accelerator.console, "keep_freed_memory", lambda: None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with pytest.raises(SystemExit, match="only a CPU"):
        accelerator.main()
