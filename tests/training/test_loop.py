import dataclasses
import functools
import logging
import shutil
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from lengthxfer.batching.document_batcher import DocumentBatcher
from lengthxfer.batching.sampling import Sampler
from lengthxfer.errors import Terminated, UserError
from lengthxfer.training.checkpoints import Checkpoint, Checkpoints
from lengthxfer.training.devices import Devices
from lengthxfer.training.loop import LoopSettings, Run, train
from lengthxfer.training.progress import ACCURACY
from lengthxfer.training.step import Trainer
from tests import toys

METHOD = toys.method({"data.direction": "long_to_short", "model.joint_training": False})
RANDOM = np.random.default_rng(0)
SAMPLER = Sampler(toys.random_documents(RANDOM, 6), RANDOM.integers(3, size=6), 2, seed=(0,))


@functools.cache
def trainer(fast_path=True, learning_rate=1.0):
    optimizer = toys.optimizer({"learning_rate": learning_rate}, heads=["lone_head"], max_norm=3.0)
    optimizers, devices = [optimizer] * len(METHOD.stages), Devices.first()
    return Trainer(METHOD.model, METHOD.stages, optimizers, devices, fast_path=fast_path)


def settings(**values):
    return dataclasses.replace(LoopSettings.of(toys.config().train), **values)


EVERY_STEP = settings(checkpoint_seconds=0.0)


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
        max_steps=[4, 6, 9],
        patience=1,
        settings=settings(checkpoint_seconds=1000.0),
    )
    return dataclasses.replace(run, **changes)


def interrupt(run, stage, step):
    def batch(*place):
        if place == (stage, step):
            raise KeyboardInterrupt
        return run.batch(*place)

    with pytest.raises(KeyboardInterrupt):
        train(trainer(), dataclasses.replace(run, batch=batch, settings=EVERY_STEP))


def test_stages_stop_on_patience_and_hand_on_their_best(tmp_path):
    scores, seen = iter([0.5, 0.7, 0.7, 0.6, 0.1, 0.2, 0.1]), []

    def validate(params, head):
        seen.append((head, jax.tree.map(np.array, params)))
        return {ACCURACY: next(scores)}

    run = make_run(tmp_path, validate=validate, max_steps=[30, 2, 4], patience=2)
    params, history = train(trainer(), run)
    assert [head for head, _ in seen] == ["bag"] * 4 + ["lone"] + ["answer"] * 2
    stages = history.stages
    assert [(stage["steps"], stage["best_step"]) for stage in stages] == [(12, 6), (2, 2), (4, 3)]
    toys.assert_trees_close(seen[4][1]["bag_encoder"], seen[1][1]["bag_encoder"], tolerance=0)
    toys.assert_trees_close(params, seen[5][1], tolerance=0)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The weights and the log of a run that nothing interrupts."""
    folder = tmp_path_factory.mktemp("unbroken")
    return train(trainer(), make_run(folder))[0], toys.logged(folder)


@pytest.mark.parametrize(("stage", "step"), [(0, 3), (1, 1), (2, 2)])
def test_resuming_is_exact(tmp_path, caplog, unbroken, stage, step):
    caplog.set_level(logging.INFO, "lengthxfer")
    whole, whole_log = unbroken
    interrupt(make_run(tmp_path), stage, step)
    with (tmp_path / "fold_0/metrics.jsonl").open("a") as log:
        log.write('{"step": 99}\n\0\0\n{"step": 1')
    resumed, history = train(trainer(), make_run(tmp_path))
    assert history.resumed_from_step > 0
    assert caplog.text.count("continuing") == 1
    assert f"continuing after step {history.resumed_from_step}\n" in caplog.text
    toys.assert_trees_close(resumed, whole, tolerance=0)
    assert toys.logged(tmp_path) == whole_log


def before_each_step(monkeypatch, action):
    def wrapped(step):
        return lambda state, batch: action() or step(state, batch)

    monkeypatch.setattr(trainer(), "step_fns", list(map(wrapped, trainer().step_fns)))


def test_metrics_are_fetched_in_bulk_while_a_later_step_runs(tmp_path, monkeypatch):
    events, fetch = [], jax.device_get
    before_each_step(monkeypatch, lambda: events.append("step"))
    monkeypatch.setattr(jax, "device_get", lambda x: events.append(len(x)) or fetch(x))
    steps = {"max_steps": [7, 0, 0], "validate_every": 7}
    train(trainer(), make_run(tmp_path, settings=settings(log_every=3), **steps))
    assert events[:10] == [*["step"] * 3, 2, *["step"] * 3, 3, "step", 2]
    assert [line["step"] for line in toys.logged(tmp_path)] == list(range(1, 8))


def test_batches_are_built_ahead_on_another_thread(tmp_path, monkeypatch):
    run, third_is_built = make_run(tmp_path), threading.Event()

    def batch(stage, step):
        assert threading.current_thread() is not threading.main_thread()
        if step == 2:
            third_is_built.set()
        return run.batch(stage, step)

    waited = []
    before_each_step(monkeypatch, lambda: waited.append(third_is_built.wait(60)))
    train(trainer(), dataclasses.replace(run, batch=batch))
    assert waited[0]


def test_slow_input_shows_in_the_waiting_share(tmp_path):
    run = make_run(tmp_path, max_steps=[8, 0, 0], validate_every=8)
    slow = dataclasses.replace(run, batch=lambda *place: time.sleep(0.1) or run.batch(*place))
    work = train(trainer(), slow)[1].work
    assert 0 < work.waiting_seconds <= work.seconds
    assert work.tokens == sum(run.batch(0, step).tokens() for step in range(8))


def test_a_checkpoint_of_the_fast_path_continues_on_the_plain_one(tmp_path):
    steps = {"max_steps": [9, 0, 0], "validate_every": 9}
    whole, _ = train(trainer(), make_run(tmp_path / "whole", **steps))
    interrupt(make_run(tmp_path, **steps), 0, 5)
    resumed, _ = train(trainer(fast_path=False), make_run(tmp_path, fast_path=False, **steps))
    toys.assert_trees_close(resumed, whole, tolerance=1e-6)


@pytest.mark.parametrize("learning_rate", [1e30, float("inf")])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, learning_rate):
    interrupt(make_run(tmp_path), 0, 3)
    with pytest.raises(UserError, match=r"at step \d.*checkpoint of step \d is kept"):
        train(trainer(learning_rate=learning_rate), make_run(tmp_path, settings=EVERY_STEP))
    latest = Checkpoints(tmp_path / "fold_0/checkpoints", keep=2).latest()
    assert latest.progress.step >= 2
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(latest.weights()))


def kept_steps(folder):
    return sorted(int(path.name) for path in (folder / "fold_0/checkpoints").iterdir())


def test_the_newest_checkpoints_are_kept(tmp_path):
    every_step = settings(checkpoint_seconds=0.0, keep_checkpoints=3)
    train(trainer(), make_run(tmp_path, settings=every_step, max_steps=[3, 1, 1]))
    assert kept_steps(tmp_path) == [3, 4, 5]


def flip_a_bit(folder):
    path = max((x for x in folder.rglob("*") if x.is_file()), key=lambda x: x.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)


def empty_the_arrays(folder):
    for path in (folder / "arrays").rglob("*"):
        if path.is_file():
            path.write_bytes(b"")


def edit_the_record(folder):
    path = folder / "progress/metadata"
    path.write_text(path.read_text().replace('"step": 5', '"step": 6'))


@pytest.mark.parametrize("damage", [flip_a_bit, empty_the_arrays, edit_the_record])
def test_a_damaged_checkpoint_is_refused_and_the_earlier_one_offered(tmp_path, damage):
    run = make_run(tmp_path, settings=EVERY_STEP, max_steps=[3, 1, 1])
    whole, _ = train(trainer(), run)
    damage(tmp_path / "fold_0/checkpoints/5")
    with pytest.raises(UserError, match=r"could not read.*continue from step 4"):
        train(trainer(), run)
    shutil.move(tmp_path / "fold_0/checkpoints/5", tmp_path)
    toys.assert_trees_close(train(trainer(), run)[0], whole, tolerance=0)


def test_a_failed_restore_names_its_cause(tmp_path, monkeypatch):
    interrupt(make_run(tmp_path), 0, 2)

    def fail(*_, **__):
        raise RuntimeError("could not restore") from OSError("HTTP 503")

    monkeypatch.setattr(ocp.Checkpointer, "restore", fail)
    with pytest.raises(UserError, match=r"could not read.*\(OSError: HTTP 503\); remove the cause"):
        train(trainer(), make_run(tmp_path))


def test_a_checkpoint_that_does_not_fit_gives_one_line(tmp_path):
    texts, labels = toys.raw_reviews(60)
    file = toys.write_table(tmp_path / "texts.csv", text=texts, label=labels)
    sizes = {"model.vectors": "random", "model.embedding_size": 500, "model.name": "lstm"}
    flags = toys.flags({"data.name": file, "train.steps": 1}, "imdb", base=sizes)
    command = [sys.executable, "-m", "lengthxfer.main", *flags, f"--workdir={tmp_path}/run"]
    limited = ["sh", "-c", 'ulimit -f 200; exec "$@"', "sh", *command]
    options = {"env": toys.environment(), "capture_output": True, "text": True, "timeout": 300}
    result = subprocess.run(limited, check=False, **options)
    assert result.returncode == 1
    assert "could not write a checkpoint" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_an_extended_run_equals_a_longer_one(tmp_path):
    longer = {"max_steps": [3, 3, 9], "patience": None}
    whole, _ = train(trainer(), make_run(tmp_path / "whole", **longer))
    train(trainer(), make_run(tmp_path, max_steps=[3, 3, 3], patience=None))
    extended, history = train(trainer(), make_run(tmp_path, **longer))
    assert (history.resumed_from_step, history.steps) == (9, 15)
    toys.assert_trees_close(extended, whole, tolerance=0)
    assert toys.logged(tmp_path) == toys.logged(tmp_path / "whole")


def test_a_new_run_starts_from_any_kept_checkpoint(tmp_path):
    train(trainer(), make_run(tmp_path, settings=EVERY_STEP, max_steps=[3, 1, 3]))
    starts = []
    for step in kept_steps(tmp_path):
        name = str(tmp_path / f"fold_0/checkpoints/{step}")
        run = make_run(tmp_path / str(step), settings=settings(init_from=name), max_steps=[0] * 3)
        starts.append(train(trainer(), run)[0]["lone_head"]["bias"])
        np.testing.assert_allclose(starts[-1], Checkpoint(name).weights()["lone_head"]["bias"])
    assert (starts[0] != starts[1]).all()


def test_sigterm_saves_before_it_stops(tmp_path, monkeypatch):
    run, signals = make_run(tmp_path), iter([None, signal.SIGTERM])

    def send_the_next():
        if number := next(signals, None):
            signal.raise_signal(number)

    before_each_step(monkeypatch, send_the_next)
    with pytest.raises(Terminated, match="after step 2"):
        train(trainer(), run)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert train(trainer(), run)[1].resumed_from_step == 2


def test_the_average_is_what_is_kept_and_it_resumes_exactly(tmp_path):
    optimizer, stages = toys.optimizer({"averaging": 0.25}), METHOD.stages[-1:]
    averaging = Trainer(METHOD.model, stages, [optimizer], Devices.first(), fast_path=True)

    def weights(folder, steps, trainer=averaging):
        return train(trainer, make_run(tmp_path / folder, max_steps=[steps], patience=None))[0]

    start, first = toys.random_params(METHOD.model), weights("resumed", 1)
    plain = Trainer(METHOD.model, stages, [toys.optimizer()], Devices.first(), fast_path=True)
    expected = jax.tree.map(lambda a, b: 0.75 * a + 0.25 * b, start, weights("plain", 1, plain))
    toys.assert_trees_close(first, expected)
    toys.assert_trees_close(weights("resumed", 3), weights("unbroken", 3), tolerance=0)
