import csv
import dataclasses
import json
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from scipy import stats

from lengthxfer.errors import UserError
from lengthxfer.keys import TASK_KEYS
from lengthxfer.methods.registry import METHODS
from lengthxfer.sweep import main
from lengthxfer.sweeps import runner
from tests import toys

ERRORS = {"cnn": ["11110000", "11010100"], "letranets": ["10000000", "00000100"]}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trained(monkeypatch):
    """Stands in for training, and lists the models and seeds that were asked for."""
    calls = []

    def train(cell, workdir):
        config = cell.config
        calls.append((config.model.name, config.seed))
        if config.model.name not in ERRORS:
            raise UserError("it diverged")
        errors = ERRORS[config.model.name][config.seed]
        fold = {"accuracy": errors.count("0") / 8, "errors": errors, "stages": []}
        scored = config.data.direction.split("_")[-1]
        provenance = dataclasses.asdict(cell.record)
        results = {"folds": [fold], "constant": {"accuracy": 0.5}, "scored_fingerprint": scored}
        return results | provenance

    monkeypatch.setattr(runner, "train", train)
    return calls


def sweep(arguments):
    return main(["--config=mov_en", "--workdir=out", *arguments.split()])


def table():
    with Path("out/table.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--over train.epoch=1,2", "did you mean train.epochs?"),
        ("--over seed=0,x", "takes a whole number"),
        ("--over seed", "--over takes KEY=A,B"),
        ("--over seed=0 --over seed=1", "names seed twice"),
        ("--over seed=0,1 --config.seed=2", "both swept and fixed"),
        ("--over config=mov_fr", "no config 'mov_fr'"),
        ("--shard 3/2", "--shard takes I/N"),
        ("--shard 0/0", "--shard takes I/N"),
        ("--sweep none.py", "no sweep file"),
        ("seed=1", "stray argument"),
        ("--collect", "out/cells has no cell of this sweep"),
        ("--cells /dev/null", "can't write"),
    ],
)
def test_a_bad_plan_gets_one_line_before_any_work(arguments, message, capsys, tmp_path):
    assert sweep(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "message"),
    [("return 3", "yielding dicts"), ("yield 3", "yielding dicts"), ("yield 1 / 0", "ZeroDiv")],
)
def test_a_bad_sweep_file_gets_one_line(body, message, capsys):
    Path("mine.py").write_text(f"def get_sweep():\n    {body}\n")
    assert sweep("--sweep mine.py") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_dry_run_names_what_cannot_run_and_writes_nothing(trained, capsys, tmp_path):
    assert sweep("--over data.labels=fine,polarity --dry-run") == 1
    refused, fine = capsys.readouterr().out.splitlines()
    assert "no five-class labels" in refused
    assert "to run" in fine
    assert not trained + list(tmp_path.iterdir())


def test_failed_cells_are_passed_reported_and_alone_tried_again(trained, capsys):
    for _ in range(2):
        assert sweep("--over model.name=cnnx2,gpt,cnn") == 1
        failures = [x for x in capsys.readouterr().err.splitlines() if x.startswith("failed")]
        assert [x.split(": ")[1] for x in failures] == [
            "[1/3] model.name=cnnx2",
            "[2/3] model.name=gpt",
        ]
        assert [(x["accuracy"], x["unfinished_cells"]) for x in table()] == [
            *[("", "1")] * 2,
            ("0.5", "0"),
        ]
    assert trained == [("cnnx2", 0), ("cnn", 0), ("cnnx2", 0)]


def test_shards_share_the_work_and_seeds_share_a_row(trained):
    over = "--over model.name=cnn,letranets --over seed=0,1"
    assert sweep(f"{over} --shard 0/2") == 0
    assert "1 (unfinished)" in Path("out/table.md").read_text()
    assert sweep(f"{over} --shard 1/2") == 0
    assert trained == [("cnn", 0), ("letranets", 0), ("cnn", 1), ("letranets", 1)]
    first, second = table()
    assert (first["runs"], first["accuracy"], first["accuracy_p"]) == ("2", "0.5", "")
    expected = stats.ttest_rel([1, 1, 0.5, 1, 0, 0.5, 0, 0], [0.5, 0, 0, 0, 0, 0.5, 0, 0]).pvalue
    assert float(second["accuracy_p"]) == pytest.approx(expected)
    assert rf"2 & letranets & 2 & 0.875 $\pm$ 0.000 & {expected:.3f} & 1 & 0.500 \\" in (
        " ".join(Path("out/table.tex").read_text().split())
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("default", "train.patience is 3 there and 4 here"),
        ("code", "version 1 of the method, not 2"),
    ],
)
def test_a_stale_cell_is_named_and_rerun_on_request(trained, monkeypatch, capsys, change, reason):
    assert sweep("--over model.name=cnn") == 0
    (cell,) = Path("out/cells").iterdir()
    before = cell.read_bytes()
    if change == "code":
        monkeypatch.setitem(METHODS, "cnn", dataclasses.replace(METHODS["cnn"], version=2))
    else:
        keys = [
            dataclasses.replace(key, default=4) if key.name == "train.patience" else key
            for key in TASK_KEYS["transfer"]
        ]
        monkeypatch.setitem(TASK_KEYS, "transfer", keys)
    for more in "--collect", "":
        assert sweep(f"--over model.name=cnn {more}") == 0
        assert reason in capsys.readouterr().err
        assert cell.read_bytes() == before
    for _ in range(2):
        assert sweep("--over model.name=cnn --rerun-stale") == 0
    assert trained == [("cnn", 0)] * 2
    assert [path.read_bytes() for path in Path("out/cells/stale").iterdir()] == [before]


def test_only_rows_that_scored_the_same_texts_are_compared(trained):
    assert sweep("--over data.direction=short_to_long,long_to_short,long_to_long") == 0
    assert [row["against_row"] for row in table()] == ["", "", "1"]


def test_values_stay_text_in_every_table(trained):
    Path("mine.py").write_text(
        "def get_sweep():\n    return [{'model.pretrained': x} for x in ('=1|<b>_%', 'a_b')]"
    )
    assert sweep("--sweep mine.py") == 0
    assert table()[0]["model.pretrained"] == "'=1|<b>_%"
    assert r"| =1\|\<b>\_% " in Path("out/table.md").read_text()
    assert r"=1\textbar{}\ensuremath{<}b\ensuremath{>}\_\% " in Path("out/table.tex").read_text()


@pytest.mark.usefixtures("toy_data")
def test_a_real_sweep_outlives_a_killed_cell_and_continues_after_its_own_kill():
    settings = {"model.name": "cnn", "train.folds": 2, "train.checkpoint_seconds": 0}
    command = [sys.executable, "-m", "lengthxfer.sweep", *toys.flags(settings)]
    command += ["--workdir=out", "--over", "seed=0,1"]

    def worker(process, other_than=None):
        while process.poll() is None:
            for child in psutil.Process(process.pid).children():
                if child != other_than and "spawn_main" in " ".join(child.cmdline()):
                    return child
            time.sleep(0.01)
        pytest.fail("the sweep ended early")

    with subprocess.Popen(command, env=toys.environment(), stderr=subprocess.PIPE) as process:
        (first := worker(process)).kill()
        worker(process, other_than=first)
        while process.poll() is None and not list(Path().glob("out/runs/*/fold_1")):
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
        assert b"seed=0: its process was killed" in process.stderr.read()  # Ends with the worker.
    assert not list(Path().glob("out/runs/*/results.json"))

    subprocess.run(command, env=toys.environment(), check=True)
    cells = [json.loads(path.read_text()) for path in Path("out/cells").iterdir()]
    assert {x["config"]["seed"]: x["resumed_from_step"] > 0 for x in cells} == {0: False, 1: True}
    folds = [fold for cell in cells for fold in cell["folds"]]
    accuracies = [fold["errors"].count("0") / 30 for fold in folds]
    assert accuracies == pytest.approx([fold["accuracy"] for fold in folds])
    (row,) = table()
    assert float(row["accuracy"]) == pytest.approx(statistics.fmean(accuracies))
    assert float(row["accuracy_spread"]) == pytest.approx(statistics.stdev(accuracies))
