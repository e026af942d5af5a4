"""No change moves a method's numbers unless its version says so."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from tests import recorded_runs, toys

RECORDED = json.loads((Path(__file__).parent / "fixtures/recorded_runs.json").read_text())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
        recorded_runs.write_inputs()
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", recorded_runs.RUNS)
def test_a_short_run_gives_its_recorded_losses_and_predictions(name, inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    monkeypatch.setenv("LENGTHXFER_DATA", "data")
    expected, found = dict(RECORDED[name]), recorded_runs.numbers(name)
    assert expected.pop("version") == recorded_runs.version(name), "record the run again"
    found, expected = ({key: np.array(x) for key, x in each.items()} for each in (found, expected))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    toys.assert_trees_close(found, expected, tolerance=recorded_runs.TOLERANCE)


def test_new_numbers_are_not_recorded_under_an_old_version(monkeypatch):
    moved = {"answer": np.add(RECORDED["ensemble"]["answer"], 0.01)}
    with pytest.raises(SystemExit, match="raise its version"):
        recorded_runs.updated(RECORDED, "ensemble", moved)
    monkeypatch.setattr(recorded_runs, "version", lambda name: 99)
    assert recorded_runs.updated(RECORDED, "ensemble", moved)["version"] == 99
