"""Training each cell in a process of its own, whose crash or memory can't end the sweep."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from lengthxfer import console, tasks
from lengthxfer.errors import Terminated, UserError
from lengthxfer.storage import is_remote
from lengthxfer.sweeps.cells import Cell
from lengthxfer.sweeps.summary import differing_settings


def run_cells(
    cells: Sequence[Cell], runs: epath.Path, share: slice, *, dry: bool = False
) -> list[str]:
    """Finishes a share of the cells, with workdirs in `runs`, and returns why any failed."""
    titles = [
        f"[{number}/{len(cells)}]" + "".join(f" {key}={value}" for key, value in each.items())
        for number, each in enumerate(differing_settings([cell.config for cell in cells]), 1)
    ]
    return [
        f"{title}: {reason}"
        for title, cell in zip(titles[share], cells[share], strict=True)
        if (reason := _attempt(title, cell, runs, dry=dry))
    ]


def _attempt(title: str, cell: Cell, runs: epath.Path, *, dry: bool) -> str | None:
    """Returns the reason, if the cell fails."""
    stream = sys.stdout if dry else sys.stderr
    if cell.is_finished():
        print(f"{title}: finished", file=stream)
        return None
    try:
        tasks.named(cell.config.task).check(cell.config)
        print(f"{title}: {'to run' if dry else 'running'} in {runs / cell.name}", file=stream)
        if not dry:
            cell.write(train(cell.config, runs / cell.name))
    except UserError as error:
        reason = " ".join(str(error).split())
        print(f"{title}: {reason}", file=stream)
        return reason
    return None


def train(config: ConfigDict, workdir: epath.Path) -> dict[str, Any]:
    """Runs or resumes a config. Any failure of the run comes back as a `UserError`."""
    context = multiprocessing.get_context("spawn")  # JAX's threads don't survive a fork.
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_train, args=(config, str(workdir), sender))
    with receiver, _raising_on_sigterm():
        with sender:
            process.start()
        try:
            outcome = receiver.recv()
        except EOFError:
            outcome = None
        except (Terminated, KeyboardInterrupt):
            process.terminate()  # It saves a checkpoint first.
            raise
        finally:
            process.join()
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is None:
        raise UserError(_how_it_ended(process.exitcode or 0))
    return dict(outcome)


def _train(config: ConfigDict, workdir: str, sender: Connection) -> None:
    from lengthxfer.training import devices

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep turns Ctrl-C into SIGTERM.
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    console.set_up_process()
    logging.getLogger("lengthxfer").setLevel(logging.INFO)
    try:
        devices.keep_compiled_programs()
        options = {"borrow": not is_remote(workdir)} if config.task == "transfer" else {}
        sender.send(tasks.named(config.task).run(config, workdir, **options))
    except Terminated as stop:
        sender.send(stop)
    except (UserError, OSError) as error:
        sender.send(UserError(str(error)))
    except Exception as error:
        traceback.print_exc()
        sender.send(UserError(f"{type(error).__name__}: {error}"))


def _end_with_the_sweep() -> None:
    """After a `kill -9`, an orphan would hold the workdir against the repeated command."""
    sweep = multiprocessing.parent_process()
    assert sweep is not None
    sweep.join()
    os._exit(1)


def _how_it_ended(status: int) -> str:
    if status == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory"
    return f"its process ended with {f'signal {-status}' if status < 0 else f'status {status}'}"


@contextlib.contextmanager
def _raising_on_sigterm() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise Terminated("Got SIGTERM.")

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
