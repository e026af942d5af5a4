import types

import pytest

from lengthxfer.tasks import transfer
from tests import toys

pytestmark = pytest.mark.usefixtures("toy_data")


def key(overrides=(), checksums=()):
    config = toys.config(overrides)
    method = types.SimpleNamespace(checksums=dict(checksums))
    return transfer._training_key(config, transfer.load_data(config), method)


def test_a_borrowed_fold_answers_as_one_trained_on_the_spot(tmp_path):
    cnn = {"model.name": "cnn"}
    first = transfer.run(toys.config(cnn), tmp_path / "runs/first", reuse_folds=True)
    other = toys.config(cnn | {"data.direction": "short_to_short", "train.folds": 2})
    borrowed = transfer.run(other, tmp_path / "runs/second", reuse_folds=True)
    alone = transfer.run(other, tmp_path / "runs/third")
    assert (borrowed["resumed_from_step"], alone["resumed_from_step"]) == (first["steps"], 0)
    for fold in "fold_0", "fold_1":
        answers = (toys.predictions(tmp_path / "runs" / x, fold) for x in ("second", "third"))
        toys.assert_trees_close(*answers, tolerance=0)


def test_runs_that_train_differently_have_different_keys(toy_data):
    changes = [{}, {"seed": 1}, {"model.name": "cnn"}, {"data.labels": "fine"}]
    changes += [{"train.steps": 8, "train.folds": folds} for folds in (1, 2)]
    changes += [{"data.direction": "long_to_short"}]
    changes += [{"data.direction": "short_to_short", "data.score_on": "dev"}]  # Half the texts.
    keys = [*map(key, changes), key(checksums={"vectors": "other"})]
    assert len(set(keys)) == len(keys)
    assert key({"model.calibration": "pseudo", "data.score_on": "dev"}) == key()
