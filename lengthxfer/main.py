"""Run one experiment: length transfer, classification of long texts, or pretraining."""

import argparse
import contextlib
import logging
import sys
import textwrap
from collections.abc import Sequence

from lengthxfer import console, flags
from lengthxfer.config import describe_keys, validate
from lengthxfer.errors import UserError
from lengthxfer.tasks import TASKS

__all__: list[str] = []
_log = logging.getLogger("lengthxfer")


def _keys_help(task: str) -> str:
    lines = [f"keys of the {task} task, with their defaults:"]
    for name, default, meaning in describe_keys(task):
        lines += [f"  {name}={default}", *(f"      {x}" for x in textwrap.wrap(meaning, 90))]
    return "\n".join(lines)


def _parser() -> console.Parser:
    parser = console.Parser(
        usage="python -m lengthxfer.main --config=NAME [--workdir=DIR] [--config.KEY=VALUE ...]",
        description=__doc__,
        epilog="\n\n".join(map(_keys_help, TASKS)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    shipped = ", ".join(flags.shipped_configs())
    parser.add_argument("--config", required=True, help=f"a Python file, or one of {shipped}")
    parser.add_argument(
        "--workdir", help="a folder or gs:// path (default: one a config, in runs/)"
    )
    parser.add_argument(
        "--save-model", action="store_true", help="leave a model for `lengthxfer` in DIR/model"
    )
    parser.add_argument(
        "--profile", action="store_true", help="write a JAX trace of ten steps to DIR/profile"
    )
    group = parser.add_argument_group("several hosts")
    group.add_argument("--distributed", action="store_true", help="ask the TPU pod or Slurm")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0 yourself")
    group.add_argument("--processes", type=int, metavar="N", help="with --coordinator")
    group.add_argument("--process-id", type=int, metavar="I", help="with --coordinator")
    return parser


def _run(arguments: Sequence[str] | None) -> None:
    options, others = _parser().parse_known_args(arguments)
    config = flags.load_config(options.config)
    validate(config)  # Overrides can only land on a config that has every key.
    config.update_from_flattened_dict(flags.parse_overrides(others, config.task))
    validate(config)

    if options.save_model and (config.task == "pretrain" or "://" in (options.workdir or "")):
        raise UserError("--save-model needs a classifier's config and a local workdir")

    # Late, so that --help and most errors come at once.
    from lengthxfer import storage
    from lengthxfer.fitting.run_record import RunRecord
    from lengthxfer.tasks import report, workdir
    from lengthxfer.training import compilation_cache, hosts, profiling

    task = TASKS[config.task]
    task.check(config)
    hosts.join(options.distributed, options.coordinator, options.processes, options.process_id)
    _log.setLevel(logging.INFO if hosts.is_leader() else logging.ERROR)
    compilation_cache.keep_compiled_programs()
    folder = options.workdir or RunRecord.of(config.to_dict()).workdir_in(
        storage.folder_path("runs")
    )
    trace = profiling.tracing(str(storage.folder_path(folder) / "profile"))
    extras = {"save_model": options.save_model, "compare": config.task == "transfer"}
    with trace if options.profile else contextlib.nullcontext():
        results = task.run(config, folder, **{name: True for name, x in extras.items() if x})
    if hosts.is_leader():
        print(report.summarise(results))
        print(f"\nResults: {str(folder).rstrip('/')}/{workdir.RESULTS}")
        if options.save_model:
            print(f"Model: {str(folder).rstrip('/')}/{workdir.MODEL}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    return console.exit_status(lambda: _run(arguments), resumes=True)


if __name__ == "__main__":
    console.set_up_process()
    sys.exit(main())
