"""Starting a script, and reading its command line."""

import argparse
import inspect
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from experiments.common import results
from lengthxfer import console


def start(main: Callable[[], None]) -> None:
    """Runs a script as the commands run, and writes its results file unless this is a trial."""
    path = Path(inspect.getfile(main))
    name = f"{path.parent.name}.{path.stem}"

    def run_and_write() -> None:
        main()
        if is_trial():
            print("A run with arguments is a trial, and writes no results file.", file=sys.stderr)
        else:
            results.write(name, f"python -m experiments.{name}")

    console.set_up_process()
    sys.exit(console.exit_status(run_and_write, resumes=True))


def is_trial() -> bool:
    """Tells whether there is any argument, since one may change the tables or leave some out."""
    return len(sys.argv) > 1


def parser() -> argparse.ArgumentParser:
    """Returns a parser whose help is the script's docstring."""
    return argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def chosen(choices: Collection[str]) -> Collection[str]:
    """Returns the choices that the command line names, or else all of them."""
    arguments = parser()
    arguments.add_argument("names", nargs="*", help=f"of {', '.join(choices)}; default: all")
    names = arguments.parse_args().names
    if unknown := set(names).difference(choices):
        arguments.error(f"{min(unknown)} is none of {', '.join(choices)}")
    return names or choices


def has_overrides() -> bool:
    """Tells whether the command line changes the configs."""
    return any(argument.startswith("--config.") for argument in sys.argv)
