"""Run many configs, skip those that have finished, and put the results in tables."""

import sys
from collections.abc import Sequence
from pathlib import Path

from lengthxfer import console
from lengthxfer.errors import UserError
from lengthxfer.sweeps import plan

__all__: list[str] = []


def _parser() -> console.Parser:
    parser = console.Parser(
        usage="python -m lengthxfer.sweep --config=NAME --workdir=DIR --over KEY=A,B [...] "
        "[--config.KEY=VALUE ...]",
        description=__doc__,
        epilog="--config.KEY=VALUE applies to every cell; `python -m lengthxfer.main --help` "
        "lists the keys.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", help="the base: a Python file, or a shipped config's name")
    parser.add_argument("--workdir", required=True, help="a folder or gs:// path")
    parser.add_argument(
        "--over",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="a key, `seed` or `config`, with its values; several give their product",
    )
    parser.add_argument("--sweep", metavar="FILE", help="a Python file with get_sweep()")
    parser.add_argument("--shard", default="0/1", metavar="I/N", help="run every Nth cell")
    parser.add_argument("--cells", metavar="DIR", help="for finished cells (default: DIR/cells)")
    parser.add_argument(
        "--rerun-stale", action="store_true", help="run again what today's code would not give"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="list the cells, and write nothing")
    instead.add_argument("--collect", action="store_true", help="only write the tables")
    return parser


def _run(arguments: Sequence[str] | None) -> None:
    options, others = _parser().parse_known_args(arguments)
    rows = plan.read_sweep(options.sweep) if options.sweep else [{}]
    rows = plan.crossed(rows, plan.product(options.over))
    configs = plan.configs(options.config, rows, others)
    files = (*filter(None, [options.sweep]), *plan.bases(options.config, rows))
    own = plan.shard(options.shard)

    # Late, so that --help and most errors come at once.
    from lengthxfer import storage
    from lengthxfer.sweeps import plot, runner, tables
    from lengthxfer.sweeps.cells import Cell

    workdir = storage.folder_path(options.workdir)
    folder = storage.folder_path(options.cells) if options.cells else workdir / "cells"
    cells = [Cell(config, folder, files) for config in configs]
    for place in () if options.dry_run else (workdir, folder):
        if not storage.is_remote(place):
            storage.check_writable(Path(place) / "table")
    if options.collect and not any(cell.is_finished() for cell in cells):
        raise UserError(f"{folder} has no cell of this sweep; give --collect the sweep's own flags")
    shard = slice(0) if options.collect else own
    failures = runner.run_cells(
        cells, workdir / "runs", shard, dry=options.dry_run, rerun_stale=options.rerun_stale
    )
    if not options.dry_run:
        table = tables.summarise(cells)
        tables.write(table, workdir)
        plot.write(table, cells, workdir / "runs", workdir / "plot.png")
        print(f"{tables.markdown(table)}\nTables: {workdir}/table.md, .csv and .tex")
        print(f"Plot: {workdir}/plot.png")
        for cell in cells:
            if reason := cell.why_stale():
                advice = "--rerun-stale runs it again"
                print(f"warning: {cell.name} is stale: {reason}; {advice}", file=sys.stderr)
        print("".join(f"failed: {each}\n" for each in failures), end="", file=sys.stderr)
    if failures:
        verb = "can't run" if options.dry_run else "failed"
        count = f"{len(failures)} of {len(cells[shard])}"
        raise UserError(f"{count} cells {verb}; the first is {failures[0]}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    return console.exit_status(lambda: _run(arguments), resumes=True)


if __name__ == "__main__":
    console.set_up_process()
    sys.exit(main())
