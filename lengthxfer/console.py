"""What the commands share: errors as one line, exit statuses, and settings of the process."""

import argparse
import contextlib
import ctypes
import gc
import io
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from lengthxfer.errors import Terminated, UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # Options of glibc's mallopt.
_MOST_CORES_FOR_ONE_ARENA = 4  # Sixteen queue for its lock, and tokenise a third as fast.


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see --help")


def set_up_process() -> None:
    """Sets up memory, logging and standard output for a command."""
    keep_freed_memory()
    gc.set_threshold(20_000)  # At the usual 700, importing JAX is a fifth garbage collection.
    log = logging.getLogger("lengthxfer")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    for name in "absl", "asyncio":  # Orbax logs each failed write, and then raises it anyway.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_write_was_abandoned
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a label's script.
        sys.stdout.reconfigure(errors="backslashreplace")


def _unless_write_was_abandoned(unraisable: "sys.UnraisableHookArgs") -> None:
    """After one part of a checkpoint has failed, the others end with nobody to report to."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def keep_freed_memory() -> None:
    """Stops glibc from giving a step's scratch memory back to the system after every step.

    That would cost a CPU step about a third of its time. It affects the whole process, so only
    commands call it. They must do so before any thread starts: that would get an arena of its own,
    which JAX's threads may then share.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if len(os.sched_getaffinity(0)) <= _MOST_CORES_FOR_ONE_ARENA:
            libc.mallopt(_M_ARENA_MAX, 1)  # Other arenas map large blocks whatever the setting.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never: a step of BERT frees gigabytes.


@contextlib.contextmanager
def on_sigterm(handle: Callable[[], object]) -> Iterator[None]:
    """Calls `handle` if SIGTERM comes within the block. Only the main thread gets signals."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: handle())
            stack.callback(signal.signal, signal.SIGTERM, previous or signal.SIG_DFL)
        yield


def raising_on_sigterm(message: str) -> contextlib.AbstractContextManager[None]:
    """Turns SIGTERM into an exception, so that the block can clean up."""

    def stop() -> None:
        raise Terminated(message)

    return on_sigterm(stop)


def exit_status(command: Callable[[], None], *, resumes: bool) -> int:
    """Runs a command, prints its failure as one line, and returns its exit status."""
    advice = " Repeat the command to continue." if resumes else ""
    try:
        command()
    except BrokenPipeError:  # The next program, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print("error:", " ".join(str(error).split("\n")), file=sys.stderr)
        return 1
    except Terminated as stop:
        print(f"{stop}{advice}", file=sys.stderr)
        return 143
    except KeyboardInterrupt:
        print(f"\nInterrupted.{advice}", file=sys.stderr)
        return 130
    return 0
