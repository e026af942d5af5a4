"""What earlier releases stored must open in this one."""

import csv
import json
import pickle
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import lengthxfer
from lengthxfer import pretrained, sweep
from lengthxfer.config import flatten
from lengthxfer.errors import UserError
from lengthxfer.tasks import TASKS
from tests import toys
from tests.fixtures import make_pretrained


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
    settings = flatten(json.loads(Path(f"{task}_{state}/config.json").read_text())["config"])
    settings = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    return toys.run(toys.task_config(task, settings), f"{task}_{state}")


@pytest.mark.parametrize("task", TASKS)
def test_stored_results_open_and_stored_checkpoints_continue(task, workdirs, caplog):
    stored = json.loads(Path(f"{task}_finished/results.json").read_text())
    del stored["format_version"]
    assert stored.items() <= run(task, "finished").items()
    assert run(task, "interrupted")["resumed_from_step"] == 2
    part = "fold_0" if task == "transfer" else ""
    now, then = (toys.logged(Path(f"{task}_{x}"), part) for x in ("interrupted", "finished"))
    now, then = ([line["loss"] for line in lines] for lines in (now, then))
    has_other_rows = task == "pretrain" and "_v1." in workdirs
    assert now[:2] == pytest.approx(then[:2], 1e-4)
    assert now[2:] == pytest.approx(then[2:], 0.2 if has_other_rows else 1e-4)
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


@pytest.mark.parametrize("archive", archives("models"), ids=lambda path: path.name)
def test_stored_models_and_pickles_give_the_answers_that_they_gave(archive, tmp_path):
    unpack(archive, tmp_path)
    models = [(x.stem, lengthxfer.load(tmp_path / x.stem)) for x in tmp_path.glob("*.json")]
    models += [(x.stem, pickle.loads(x.read_bytes())) for x in tmp_path.glob("*.pickle")]
    assert len(models) > 4
    for name, model in models:
        stored = json.loads((tmp_path / f"{name}.json").read_text())
        now, then = map(jax.tree.leaves, (model.explain(stored["texts"]), stored["explanations"]))
        assert now == pytest.approx(then, abs=1e-5), name
