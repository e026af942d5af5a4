"""What the commands share: errors as one line, exit statuses, and settings of the process."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from lengthxfer import allocator
from lengthxfer.errors import Terminated, UserError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see --help")


def set_up_process() -> None:
    allocator.keep_freed_memory()
    gc.set_threshold(20_000)  # At the usual 700, importing JAX is a fifth garbage collection.
    log = logging.getLogger("lengthxfer")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a label's script.
        sys.stdout.reconfigure(errors="backslashreplace")


def exit_status(command: Callable[[], None], *, resumes: bool) -> int:
    advice = " Repeat the command to continue." if resumes else ""
    try:
        command()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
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
