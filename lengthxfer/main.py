"""Train a classifier on texts of one length and score it on texts of another."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lengthxfer import allocator, flags
from lengthxfer.config import default_config, flatten, validate
from lengthxfer.errors import UserError

__all__: list[str] = []


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see --help")


def _parser() -> _Parser:
    defaults = flatten(default_config().to_dict())
    parser = _Parser(
        usage="python -m lengthxfer.main --config=NAME [--workdir=DIR] [--config.KEY=VALUE ...]",
        description=__doc__,
        epilog="keys and their defaults:\n"
        + "\n".join(f"  {key} = {value!r}" for key, value in defaults.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    shipped = ", ".join(flags.shipped_configs())
    parser.add_argument("--config", required=True, help=f"a Python file, or one of {shipped}")
    parser.add_argument(
        "--workdir", type=Path, help="where to keep the run (default: one per config, in runs/)"
    )
    return parser


def _run(arguments: Sequence[str] | None) -> None:
    options, others = _parser().parse_known_args(arguments)
    overrides = flags.parse_overrides(others)
    config = flags.load_config(options.config)
    validate(config)  # Overrides can only land on a config that has every key.
    config.update_from_flattened_dict(overrides)

    from lengthxfer.tasks import report, transfer, workdir  # Late, so that --help is quick.

    folder = options.workdir or workdir.default_folder(config)
    print(report.summarise(transfer.run(config, folder)))
    print(f"\nResults: {folder / workdir.RESULTS}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    logger, handler = logging.getLogger("lengthxfer"), logging.StreamHandler()
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        _run(arguments)
    except (UserError, OSError) as error:
        print("error:", " ".join(str(error).split("\n")), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the command to continue.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    allocator.keep_freed_memory()
    sys.exit(main())
