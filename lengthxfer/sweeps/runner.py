"""Training each cell in a process of its own, whose crash or memory can't end the sweep."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from etils import epath

from lengthxfer import console, flags
from lengthxfer.errors import Terminated, UserError
from lengthxfer.storage import fingerprint, is_remote
from lengthxfer.sweeps.cells import Cell
from lengthxfer.sweeps.tables import differing_values
from lengthxfer.tasks import TASKS


def run_cells(
    cells: Sequence[Cell],
    runs: epath.Path,
    shard: slice,
    *,
    dry: bool = False,
    rerun_stale: bool = False,
) -> list[str]:
    """Finishes some of the cells, with workdirs in `runs`, and returns why any failed."""
    titles = [
        f"[{number}/{len(cells)}]" + "".join(f" {key}={value}" for key, value in each.items())
        for number, each in enumerate(differing_values(cells), 1)
    ]
    return [
        f"{title}: {reason}"
        for title, cell in zip(titles[shard], cells[shard], strict=True)
        if (reason := _attempt(title, cell, runs, dry=dry, rerun_stale=rerun_stale))
    ]


def _attempt(
    title: str, cell: Cell, runs: epath.Path, *, dry: bool, rerun_stale: bool
) -> str | None:
    """Returns the reason, if the cell fails."""
    stream = sys.stdout if dry else sys.stderr
    try:
        if why_stale := cell.why_stale():
            print(f"{title}: stale, since {why_stale}", file=stream)
            if not rerun_stale:
                return None
        elif cell.is_finished():
            print(f"{title}: finished", file=stream)
            return None
        TASKS[cell.config.task].check(cell.config)
        workdir = cell.record.workdir_in(runs)
        print(f"{title}: {'to run' if dry else 'running'} in {workdir}", file=stream)
        if not dry:
            if why_stale:
                _set_aside(cell, workdir)
            cell.write(train(cell, workdir))
    except UserError as error:
        reason = " ".join(str(error).split())
        print(f"{title}: {reason}", file=stream)
        return reason
    return None


def _set_aside(cell: Cell, workdir: epath.Path) -> None:
    """Moves a stale cell and its workdir into folders named `stale`, beside the current ones."""
    name = f"{cell.name}-{fingerprint(cell.read())}"
    for path, new_name in (workdir, name), (cell.path, f"{name}.json"):
        if path.exists():
            (path.parent / "stale").mkdir(exist_ok=True)
            path.rename(path.parent / "stale" / new_name)


def train(cell: Cell, workdir: epath.Path) -> dict[str, Any]:
    """Runs or resumes a cell. Any failure of the run comes back as a `UserError`."""
    context = multiprocessing.get_context("spawn")  # JAX's threads don't survive a fork.
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_train, args=(cell, str(workdir), sender))
    with receiver, console.raising_on_sigterm("Got SIGTERM."):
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


def _train(cell: Cell, workdir: str, sender: Connection) -> None:
    console.set_up_process()  # Before any thread starts.
    from lengthxfer.training import compilation_cache

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep turns Ctrl-C into SIGTERM.
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    logging.getLogger("lengthxfer").setLevel(logging.INFO)
    try:
        compilation_cache.keep_compiled_programs()
        flags.register_from(*cell.files)
        config = cell.config
        options = {"reuse_folds": not is_remote(workdir)} if config.task == "transfer" else {}
        sender.send(TASKS[config.task].run(config, workdir, **options))
    except Terminated as stop:
        sender.send(stop)
    except (UserError, OSError) as error:
        sender.send(UserError(str(error)))
    except Exception as error:
        traceback.print_exc()
        sender.send(UserError(f"{type(error).__name__}: {error}"))


def _end_with_the_sweep() -> None:
    """Ends this process with the sweep's. After a `kill -9` it would keep holding the workdir."""
    sweep = multiprocessing.parent_process()
    assert sweep is not None
    sweep.join()
    os._exit(1)


def _how_it_ended(status: int) -> str:
    if status == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory"
    return f"its process ended with {f'signal {-status}' if status < 0 else f'status {status}'}"
