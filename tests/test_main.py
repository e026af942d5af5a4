import json
import os
import re
import runpy
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import jax
import pytest

from experiments.common.configs import make_config, paper_recipe
from lengthxfer import flags
from lengthxfer.config import resolved, warn_of_unused
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.main import main
from lengthxfer.tasks import TASKS, transfer
from tests import toys

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "lengthxfer.main"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config.train.epoch=3", "did you mean train.epochs?"),
        ("--config.epochs=3", "did you mean train.epochs?"),
        ("--config.model.name=gpt", "model.name must be one of letranets"),
        ("--config.data.target=amazon", "data.target must be one of mov_en"),
        ("--config.data.direction=up", "data.direction must be one of"),
        ("--config.train.folds=6", "train.folds must be from 1 to 5"),
        ("--config.train.epochs=0.5", "takes a whole number"),
        ("--config.train.learning_rate=nan", "must be above 0"),
        ("--config.model.dropout=1", "below 1"),
        ("--config.model.prediction_regularization=-1", "0 or more"),
        ("--config.model.filter_widths=3,3", "different whole numbers"),
        ("--config.model.joint_training=maybe", "true or false"),
        ("--config.train.steps=2", "without a step"),
        ("--config.seed", "needs a value"),
        ("config.seed=1", "stray argument 'config.seed=1'"),
        ("--work=x", "stray argument"),
        ("--config.data.labels=fine", "mov_en has no five-class labels"),
        ("--config=res_en --config.data.target=mov_en --config.data.labels=fine", "mov_en has no"),
        ("--config.task=pretrain", "the task decides"),
        ("--config=imdb --config.data.direction=long_to_short", "belongs to the transfer task"),
        ("--config=imdb --config.model.name=letranets", "nbsvm, encoder_lstm, lstm"),
        ("--config=imdb --config.train.folds=2", "does one run"),
        ("--config=imdb --config.model.pretrained=x", "does not apply"),
        ("--config=kindle --config.data.variant=2020", "data.variant must be one of"),
        ("--config=pretrain_small_bert --config.data.name=nowhere", "a folder of text files"),
        ("--config=pretrain_small_bert --config.model.heads=7", "multiple of model.heads"),
        ("--config=pretrain_small_bert --config.data.max_length=600", "at most 512 tokens"),
        ("--config=pretrain_small_bert --config.model.pretrained=./none", "no folder"),
        ("--config.data.name=mov_ko", "needs multilingual model.vectors"),
        ("--config.model.vectors=glove.txt", "no file or folder"),
        ("--config=finetune_small_bert --config.data.max_length=513", "at most 512 tokens"),
        ("--workdir=s3://bucket/run", "only local folders and gs://"),
        ("--config=pretrain_small_bert --save-model", "needs a classifier's config"),
        ("--config.model.calibration=yes", "must be one of none, pseudo"),
        ("--config.model.target_shares=0,0", "such as 30,70"),
        ("--config.model.name=milnet", "use data.direction=long_to_short"),
        ("--config=mov_en_best --config.model.name=scl", "does not apply"),
        ("--config.model.name=bow --save-model", "can't be saved"),
        ("--config.model.name=neuscl_cnn --config.train.steps=9", "must reach 10"),
        ("--processes=2", "give --coordinator"),
        ("--config=mov_fr", "no config 'mov_fr'"),
        ("--config=mine/mov_ko.py", "no config"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["--config=mov_en", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("config.train.epoch = 1", "epoch"),
        ("config.unlock().train.epoch = 1", "unknown config key 'train.epoch'"),
        ("config.train.epochs = None", "no value for train.epochs"),
        ("config = {}", "returning a ConfigDict"),
    ],
)
def test_a_bad_config_file_gets_one_line(body, message, capsys, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from lengthxfer.config import default_config\n"
        f"def get_config():\n    config = default_config()\n    {body}\n    return config\n"
    )
    assert main([f"--config={tmp_path}/mine.py"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_overrides_take_the_type_of_their_default():
    arguments = "--config.seed 3 --config.model.filter_widths=(2,3) --config.train.steps=None "
    arguments += "--config.train.max_norm=2 --config.model.joint_training=False"
    assert list(flags.parse_overrides(arguments.split(), "transfer").values()) == [
        3,
        (2, 3),
        None,
        2.0,
        False,
    ]


@pytest.mark.parametrize("name", ["mov_ko", "mov_en", "res_en"])
def test_benchmark_configs_follow_the_protocol(name):
    config = flags.load_config(name)
    transfer.check(config)
    assert (config.data.name, config.data.direction) == (name, "short_to_long")
    assert (config.model.name, config.data.labels) == ("letranets", "polarity")
    assert (config.train.folds, config.model.calibration) == (5, "pseudo")  # It reads no pool.
    # The paper's recipe is the defaults, so it finds the workdirs of runs that began under them.
    changes = RunRecord.of(make_config(paper_recipe(name)).to_dict()).changes
    assert set(changes) <= ({"data.name", "model.vectors"} if name == "mov_ko" else {"data.name"})


@pytest.mark.parametrize("name", flags.shipped_configs())
def test_shipped_configs_are_valid_and_set_no_key_in_vain(name, caplog):
    config = flags.load_config(name)
    TASKS[config.task].check(config)
    warn_of_unused(config)
    assert "does not use" not in caplog.text
    assert f"configs/{name}.py" in flags.shipped_configs()[name].read_text()


@pytest.mark.parametrize(("is_native", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_auto_is_bfloat16_only_where_that_is_native(is_native, dtype, monkeypatch):
    monkeypatch.setattr("lengthxfer.ops.products.has_fast_bfloat16", lambda: is_native)
    assert resolved(flags.load_config("pretrain_modern")).train.dtype == dtype


def test_the_page_of_keys_is_made_from_their_declarations():
    page = runpy.run_path(str(ROOT / "docs/make_keys_page.py"))["page"]()
    assert (ROOT / "docs/keys.md").read_text() == page, "run python docs/make_keys_page.py"
    assert "| `train.max_norm` | 3.0 | The limit on" in page


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "train.folds" in done.stdout
    assert "ml_collections" in imported
    assert not imported & {"jax", "tensorflow_datasets"}


def test_the_demo_learns_from_a_built_wheel_outside_the_checkout(tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
    ]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)  # The working folder comes first among Python's paths.
    quicker = ["--config.train.folds=1", "--config.model.name=cnn", "--config.train.steps=100"]
    quicker += ["--profile"]
    done = subprocess.run(
        [*COMMAND, "--config=configs/demo.py", *quicker],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "LENGTHXFER_CACHE": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("runs/*/results.json")
    accuracy = json.loads(path.read_text())["accuracy"]
    assert accuracy > 0.6
    assert f"{accuracy:.3f}" in done.stdout
    assert "model-written" in done.stdout
    tfidf = [
        fold["compared"]["tfidf"]["accuracy"] for fold in json.loads(path.read_text())["folds"]
    ]
    assert re.search(rf"TF-IDF +{sum(tfidf) / len(tfidf):.3f}", done.stdout)
    (trace,) = path.parent.glob("profile/**/*.xplane.pb")
    lines = [
        line for x in jax.profiler.ProfileData.from_file(str(trace)).planes for line in x.lines
    ]
    steps = [dict(x.stats)["step_num"] for line in lines for x in line.events if x.name == "train"]
    assert sorted(steps) == list(range(3, 13))
    assert any((tmp_path / "cache/compiled").glob("*step*"))


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(toy_data, tmp_path):
    settings = {"train.folds": 2, "train.steps": 12, "model.name": "bagged_cnn"}
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    toys.run(toys.config(settings), whole)
    command = [*COMMAND, *toys.flags(settings | {"train.checkpoint_seconds": 0})]
    command += [f"--workdir={broken}"]
    # While a checkpoint is half written, then just as one of the next fold is complete.
    for sign in "fold_0/checkpoints/[2-4].*tmp*", "fold_1/checkpoints/[3-4]":
        with subprocess.Popen(
            command, env=toys.environment(), stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None and not any(broken.glob(sign)):
                time.sleep(0.002)
            process.kill()
        assert not (broken / "results.json").exists()
    subprocess.run(command, env=toys.environment(), check=True, capture_output=True)

    for fold in "fold_0", "fold_1":
        assert toys.logged(broken, fold) == toys.logged(whole, fold)
        toys.assert_trees_close(toys.predictions(broken, fold), toys.predictions(whole, fold), 0)
    results = json.loads((broken / "results.json").read_text())
    assert 9 <= results["resumed_from_step"] < results["steps"] == 12
