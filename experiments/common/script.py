"""Starting a script, and reading its command line."""

import argparse
import sys
from collections.abc import Callable, Collection

from lengthxfer import console


def start(main: Callable[[], None]) -> None:
    """Runs a script as the commands run: with their process settings, and errors as one line."""
    console.set_up_process()
    sys.exit(console.exit_status(main, resumes=True))


def parser() -> argparse.ArgumentParser:
    """Returns a parser whose help is the script's docstring."""
    arguments = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    arguments.add_argument(
        "--allow-stale", action="store_true", help="use stale results, with a warning"
    )
    return arguments


def allows_stale() -> bool:
    return "--allow-stale" in sys.argv


def chosen(choices: Collection[str]) -> Collection[str]:
    """Returns the choices that the command line names, or else all of them."""
    arguments = parser()
    arguments.add_argument("names", nargs="*", help=f"of {', '.join(choices)}; default: all")
    names = arguments.parse_args().names
    if unknown := set(names).difference(choices):
        arguments.error(f"{min(unknown)} is none of {', '.join(choices)}")
    return names or choices


def has_overrides() -> bool:
    """Tells whether the command line changes the configs, so that the output is not the docs'."""
    return any(argument.startswith("--config.") for argument in sys.argv)
