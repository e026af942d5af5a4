"""What earlier releases stored must open in this one."""

import csv
import json
import pickle
import tarfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from sklearn.base import clone

import lengthxfer
from lengthxfer import migrations, pretrained, sweep
from lengthxfer.errors import UserError
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.inference.pooling import Pooling
from lengthxfer.sweeps import runner
from lengthxfer.tasks import TASKS
from lengthxfer.training import loop
from tests import toys
from tests.fixtures import make_pretrained, make_renamed


def archives(kind):
    return sorted(Path(__file__).parent.glob(f"fixtures/{kind}_v*"))


def unpack(path, folder):
    with tarfile.open(path) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())


@pytest.fixture(params=archives("workdirs"), ids=lambda path: path.name)
def workdirs(request, tmp_path, monkeypatch):
    unpack(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LENGTHXFER_DATA", "data")
    return request.param.name


def run(task, state):
    settings = RunRecord.read(Path(f"{task}_{state}/config.json")).values
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    return toys.run(toys.task_config(task, settings), f"{task}_{state}")


@pytest.mark.parametrize("task", TASKS)
def test_stored_results_open_and_stored_checkpoints_continue(task, workdirs, caplog, monkeypatch):
    stored = json.loads(Path(f"{task}_finished/results.json").read_text())
    results, config = run(task, "finished"), stored.pop("config")
    del stored["format_version"]
    assert stored.items() <= results.items()
    assert all(config[part] == results["config"][part] for part in ("model", "train", "seed"))

    part = "fold_0" if task == "transfer" else ""
    arrays = Path(f"{task}_interrupted", part, "checkpoints/2/arrays").resolve()
    with ocp.StandardCheckpointer() as reader:
        shapes = reader.metadata(arrays).item_metadata.tree
        saved = reader.restore(arrays, jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes))
    restored, train_stage = [], loop._Loop.train_stage

    def watched(training):
        restored.append(jax.tree.map(np.array, training.state.params))
        train_stage(training)

    monkeypatch.setattr(loop._Loop, "train_stage", watched)
    assert run(task, "interrupted")["resumed_from_step"] == 2
    toys.assert_trees_close(restored, [saved["state"]["params"]], tolerance=0)

    now, then = (toys.logged(Path(f"{task}_{x}"), part) for x in ("interrupted", "finished"))
    now, then = ([line["loss"] for line in lines] for lines in (now, then))
    has_other_rows = task == "pretrain" and "_v1." in workdirs
    comparable = 2 if has_other_rows else len(then)
    assert now[:comparable] == pytest.approx(then[:comparable], 1e-4)
    assert caplog.text.count("version 1 of the pretraining rows") == 2 * has_other_rows


@pytest.mark.usefixtures("workdirs")
def test_a_stored_pretrained_model_loads():
    loaded = pretrained.load("pretrain_finished")
    assert (loaded.config.hidden_size, loaded.config.conv_pool_layers) == (2, 1)
    assert loaded.params["bert"]["tokens"]["embedding"].shape == (
        loaded.tokenizer.get_vocab_size(),
        2,
    )


@pytest.mark.parametrize("archive", archives("pretrained"), ids=lambda path: path.name)
def test_a_stored_modern_model_gives_the_states_that_it_gave(archive, tmp_path):
    unpack(archive, tmp_path)
    stored = json.loads((tmp_path / "states.json").read_text())
    np.testing.assert_allclose(make_pretrained.states(tmp_path), stored, atol=1e-5)


@pytest.mark.usefixtures("workdirs")
@pytest.mark.parametrize("file", ["config.json", "fold_0/checkpoints/2/progress/metadata"])
def test_a_newer_format_is_refused_by_name(file):
    path = Path("transfer_interrupted") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        run("transfer", "interrupted")


@pytest.mark.parametrize("cells", archives("cells"), ids=lambda path: path.name)
def test_stored_cells_are_found_and_give_their_table(cells, tmp_path):
    """Made by this command, without --collect."""
    command = "--config=demo --over model.name=bow,tfidf --config.train.folds=2 --collect"
    assert sweep.main([*command.split(), f"--cells={cells}", f"--workdir={tmp_path}"]) == 0
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    stored = [json.loads(path.read_text()) for path in sorted(cells.iterdir())]
    assert [float(row["accuracy"]) for row in rows] == [cell["accuracy"] for cell in stored]
    assert [(row["runs"], row["against_row"]) for row in rows] == [("2", ""), ("2", "1")]


def labels_in(explanations):
    answers = [x for each in explanations for x in (each, *each["sentences"])]
    return [x.get("label", x.get("labels")) for x in answers if "expected_rating" not in x]


def leanings(explanations):
    """Version 3 blended an unfamiliar text's answer with an even one, which kept its direction."""
    found = np.array([list(each["probabilities"].values()) for each in explanations])
    if "labels" in explanations[0]:
        return (found > 0.5).tolist()
    gaps = found - 1 / found.shape[1]
    return (gaps / np.linalg.norm(gaps, axis=1, keepdims=True)).tolist()


@pytest.mark.parametrize("archive", archives("models"), ids=lambda path: path.name)
def test_stored_models_and_pickles_give_the_answers_that_they_gave(archive, tmp_path):
    unpack(archive, tmp_path)
    models = [(x.stem, lengthxfer.load(tmp_path / x.stem)) for x in tmp_path.glob("*.json")]
    models += [(x.stem, pickle.loads(x.read_bytes())) for x in tmp_path.glob("*.pickle")]
    assert len(models) > 4
    for name, model in models:
        stored = json.loads((tmp_path / f"{name}.json").read_text())
        now, then = model.explain(stored["texts"]), stored["explanations"]
        if "_v3." in archive.name and name.startswith("ensemble"):  # Its guard has been replaced.
            assert labels_in(now) == labels_in(then), name
            with mock.patch.object(Pooling, "strengths", lambda _, __, signs: np.ones(len(signs))):
                now, then = map(leanings, (model.explain(stored["texts"]), then))
        assert jax.tree.leaves(now) == pytest.approx(jax.tree.leaves(then), abs=1e-5), name


@pytest.fixture
def _renamed(tmp_path, monkeypatch):
    unpack(Path(__file__).parent / "fixtures/renamed_0.1.0.tar.gz", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_renamed")
def test_a_half_finished_sweep_under_keys_that_are_gone_goes_on(monkeypatch, capsys):
    monkeypatch.setattr(runner, "train", lambda cell, x: TASKS["transfer"].run(cell.config, x))
    (workdir,) = Path("out/runs").iterdir()
    read = "--config.data.read=--text-column 'my text' --label-column y"
    assert sweep.main([*make_renamed.SWEEP, read]) == 0
    assert "seed=0: finished" in capsys.readouterr().err
    assert list(Path("out/runs").iterdir()) == [workdir]
    assert json.loads((workdir / "results.json").read_text())["resumed_from_step"] == 2


@pytest.mark.usefixtures("_renamed")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", make_renamed.ESTIMATORS)
def test_a_preset_that_stood_for_a_network_trains_that_network_again(name):
    saved, pickled = lengthxfer.load(name), pickle.loads(Path(f"{name}.pickle").read_bytes())
    assert saved.get_params() == pickled.get_params()
    unfitted = pickle.loads(Path(f"{name}.unfitted").read_bytes())
    assert (unfitted.preset, unfitted.config["model.name"]) == ("fast", name)
    again = clone(pickled).fit(*make_renamed.TRAINING)
    found, expected = (each.predict_proba(make_renamed.PROBES) for each in (again, saved))
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_module_that_a_fork_added_goes_by_its_methods_name():
    module = {"kind": "lengthxfer.methods.mean_cnn.MeanCNN", "encoder": {"kind": "TextCNN"}}
    record = {"module": module, "about": {"config": {"model": {"name": "mine"}}}}
    upgraded = migrations.MODEL.upgraded(record, 3, "model")
    assert upgraded["module"] == module | {"kind": "mine.MeanCNN"}


@pytest.mark.parametrize(
    ("kind", "format"),
    [
        ("models", migrations.MODEL),
        ("cells", migrations.RUN),
        ("pretrained", migrations.PRETRAINED),
    ],
)
def test_the_newest_version_has_a_fixture(kind, format):
    assert archives(kind)[-1].name.startswith(f"{kind}_v{format.version}")
