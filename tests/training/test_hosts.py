"""Two real processes on loopback, against one."""

import contextlib
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from lengthxfer.flags import load_config
from lengthxfer.text.wordpiece import train_wordpiece
from lengthxfer.training.checkpoints import Checkpoint
from tests import toys


@contextlib.contextmanager
def two_processes(arguments, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "lengthxfer.main", *arguments, f"--workdir={folder}"]
    command += [f"--coordinator={address}", "--processes=2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        processes = []
        for index in range(2):
            process = subprocess.Popen(
                [*command, f"--process-id={index}"], env=toys.environment(), **pipes
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def latest_step(folder):
    names = [path.name for path in folder.glob("checkpoints/*")]
    return max((int(name) for name in names if name.isdigit()), default=0)


def wait_for_step(step, folder, processes):
    deadline = time.monotonic() + 300
    while latest_step(folder) < step:
        assert time.monotonic() < deadline, f"no checkpoint of step {step} came"
        for process in processes:
            assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def finish(processes, status=0):
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [status] * 2, outputs
    return outputs


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="the next test covers the pinned JAX")
def test_a_restart_with_a_warm_cache_finishes(tmp_path):
    corpus = toys.write_corpus(tmp_path / "corpus")
    settings = {"data.name": corpus, "train.checkpoint_seconds": 0.0, "train.long_share": 0.0}
    arguments = toys.flags(settings, "pretrain_small_bert", base=toys.PRETRAINING_SETTINGS)
    with two_processes(arguments, tmp_path / "run") as processes:
        wait_for_step(2, tmp_path / "run", processes)
        processes[0].terminate()
        finish(processes, status=143)
    with two_processes(arguments, tmp_path / "run") as processes:
        (_, logged), _ = finish(processes)
    assert "continuing after step" in logged
    assert latest_step(tmp_path / "run") == 10


@pytest.mark.release
def test_two_processes_match_one_and_survive_kills_and_a_move_to_one(tmp_path):
    corpus = toys.write_corpus(tmp_path / "corpus")
    train_wordpiece([(corpus / "a.txt").read_text()], 60).save(str(tmp_path / "tokenizer.json"))
    settings = toys.PRETRAINING_SETTINGS | {
        "data.name": str(corpus),
        "model.tokenizer": str(tmp_path),
        "model.dropout": 0.1,
        "train.dtype": "float32",  # In bfloat16, one shard and two round differently.
        "train.checkpoint_seconds": 0.0,
        "train.keep_checkpoints": 10,
        "train.batch_size": 5,  # One process has a padding row.
        "train.long_share": 0.0,  # One shape, since each launch compiles anew.
    }
    arguments = toys.flags(settings, "pretrain_small_bert", base={})
    config = load_config("pretrain_small_bert")
    config.update_from_flattened_dict(settings)
    one, killed, stopped = (tmp_path / name for name in ("one", "killed", "stopped"))

    def losses(folder):
        lines = toys.logged(folder, "")
        return [*(line["loss"] for line in lines), lines[-1]["mlm_loss"]]

    with two_processes(arguments, killed) as processes:
        wait_for_step(2, killed, processes)
        processes[1].kill()
    killed_at = latest_step(killed)
    with two_processes(arguments, killed) as processes:
        toys.run(config, one)
        (printed, logged), (other_printed, other_logged) = finish(processes)
    np.testing.assert_allclose(losses(killed), losses(one), rtol=1e-5)
    assert f"continuing after step {killed_at}" in logged
    assert "unigram" in printed
    assert "unigram" not in other_printed
    assert "steps" not in other_logged

    # This run goes unbroken past the step of the kill, which the other must equal exactly.
    with two_processes(arguments, stopped) as processes:
        wait_for_step(killed_at + 2, stopped, processes)
        processes[1].terminate()
        assert all("SIGTERM" in log for _, log in finish(processes, status=143))
    step = latest_step(stopped)
    assert killed_at + 2 <= step < 10
    assert toys.logged(killed, "")[:step] == toys.logged(stopped, "")
    weights = [Checkpoint(f"{x}/checkpoints/{step}").weights() for x in (killed, stopped)]
    toys.assert_trees_close(*weights, tolerance=0)

    assert toys.run(config, stopped)["resumed_from_step"] == step
    np.testing.assert_allclose(losses(stopped), losses(one), rtol=1e-5)
