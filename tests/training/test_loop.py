import dataclasses
import functools
import logging
import signal

import jax
import numpy as np
import pytest

from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.sampling import Sampler
from lengthxfer.errors import Terminated, UserError
from lengthxfer.training import optimizers
from lengthxfer.training.checkpoints import Checkpoints
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import Run, train
from lengthxfer.training.progress import ACCURACY
from lengthxfer.training.step import Trainer
from tests import toys

METHOD = toys.method({"data.direction": "long_to_short", "model.joint_training": False})
RANDOM = np.random.default_rng(0)
SAMPLER = Sampler(toys.random_documents(RANDOM, 6), RANDOM.integers(3, size=6), 2, seed=(0,))


@functools.cache
def trainer(fast_path=True, learning_rate=1.0):
    optimizer, devices = optimizers.adadelta(learning_rate, 3.0, ["lone_head"]), Devices.first()
    return Trainer(METHOD.model, METHOD.stages, optimizer, devices, fast_path=fast_path)


def make_run(folder, fast_path=True, **changes):
    batcher = DocumentBatcher(toys.LAYOUTS["packed" if fast_path else "bucketed"], shards=1)
    batcher = batcher.sized_for([SAMPLER.documents], 1)
    run = Run(
        title="Toy",
        folder=folder / "fold_0",
        params=toys.random_params(METHOD.model),
        key=jax.random.key(0),
        batch=lambda stage, step: batcher.for_training(SAMPLER.examples(step)),
        validate=lambda params, head: {
            ACCURACY: float(np.sin(1e3 * params["lone_head"]["bias"][0]))
        },
        validate_every=3,
        most_steps=[4, 6, 9],
        patience=1,
        checkpoint_seconds=1000,
    )
    return dataclasses.replace(run, **changes)


def interrupt(run, stage, step):
    def batch(*place):
        if place == (stage, step):
            raise KeyboardInterrupt
        return run.batch(*place)

    with pytest.raises(KeyboardInterrupt):
        train(trainer(), dataclasses.replace(run, batch=batch, checkpoint_seconds=0))


def test_stages_stop_on_patience_and_hand_on_their_best(tmp_path):
    scores, seen = iter([0.5, 0.7, 0.7, 0.6, 0.1, 0.2, 0.1]), []

    def validate(params, head):
        seen.append((head, jax.tree.map(np.array, params)))
        return {ACCURACY: next(scores)}

    run = make_run(tmp_path, validate=validate, most_steps=[30, 2, 4], patience=2)
    params, history = train(trainer(), run)
    assert [head for head, _ in seen] == ["bag"] * 4 + ["lone"] + ["answer"] * 2
    stages = history.stages
    assert [(stage["steps"], stage["best_step"]) for stage in stages] == [(12, 6), (2, 2), (4, 3)]
    toys.assert_trees_close(seen[4][1]["bag_encoder"], seen[1][1]["bag_encoder"], tolerance=0)
    toys.assert_trees_close(params, seen[5][1], tolerance=0)


@pytest.mark.parametrize(("stage", "step"), [(0, 3), (1, 1), (2, 2)])
def test_resuming_is_exact(tmp_path, caplog, stage, step):
    caplog.set_level(logging.INFO, "lengthxfer")
    whole, _ = train(trainer(), make_run(tmp_path / "whole"))
    interrupt(make_run(tmp_path), stage, step)
    with (tmp_path / "fold_0/metrics.jsonl").open("a") as log:
        log.write('{"step": 99}\n\0\0\n{"step": 1')
    resumed, history = train(trainer(), make_run(tmp_path))
    assert history.resumed_from_step > 0
    assert caplog.text.count("continuing") == 1
    assert f"continuing after step {history.resumed_from_step}\n" in caplog.text
    toys.assert_trees_close(resumed, whole, tolerance=0)
    assert toys.logged(tmp_path) == toys.logged(tmp_path / "whole")


def test_the_next_step_starts_before_the_host_waits_for_the_last(tmp_path, monkeypatch):
    events, step, fetch = [], trainer().steps[0], jax.device_get
    monkeypatch.setattr(trainer(), "steps", [lambda *x: events.append("step") or step(*x)] * 3)
    monkeypatch.setattr(jax, "device_get", lambda x: events.append("wait") or fetch(x))
    train(trainer(), make_run(tmp_path, most_steps=[3, 0, 0]))
    assert events[:6] == ["step", "step", "wait", "step", "wait", "wait"]
    assert [line["step"] for line in toys.logged(tmp_path)] == [1, 2, 3]


def test_a_checkpoint_of_the_fast_path_continues_on_the_plain_one(tmp_path):
    steps = {"most_steps": [9, 0, 0], "validate_every": 9}
    whole, _ = train(trainer(), make_run(tmp_path / "whole", **steps))
    interrupt(make_run(tmp_path, **steps), 0, 5)
    resumed, _ = train(trainer(fast_path=False), make_run(tmp_path, fast_path=False, **steps))
    toys.assert_trees_close(resumed, whole, tolerance=1e-6)


@pytest.mark.parametrize("learning_rate", [1e30, float("inf")])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, learning_rate):
    interrupt(make_run(tmp_path), 0, 3)
    with pytest.raises(UserError, match=r"at step \d.*checkpoint of step \d is kept"):
        train(trainer(learning_rate=learning_rate), make_run(tmp_path, checkpoint_seconds=0))
    checkpoints = Checkpoints(tmp_path / "fold_0/checkpoints")
    params = toys.random_params(METHOD.model)
    state = trainer().start_stage(0, params, jax.random.key(0))
    like = {"best": params, "state": trainer().to_checkpoint(state)}
    assert checkpoints.latest_progress().step >= 2
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(checkpoints.latest_arrays(like)))


def test_a_damaged_checkpoint_is_reported(tmp_path):
    interrupt(make_run(tmp_path), 0, 2)
    for path in (tmp_path / "fold_0/checkpoints/1/arrays").rglob("*"):
        if path.is_file():
            path.write_bytes(b"")
    with pytest.raises(UserError, match="is damaged"):
        train(trainer(), make_run(tmp_path))


def test_sigterm_saves_before_it_stops(tmp_path):
    run = make_run(tmp_path)

    def batch(stage, step):
        if step == 2:
            signal.raise_signal(signal.SIGTERM)
        return run.batch(stage, step)

    with pytest.raises(Terminated, match="after step 2"):
        train(trainer(), dataclasses.replace(run, batch=batch))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert train(trainer(), run)[1].resumed_from_step == 2
