"""Times the hot paths beside PyTorch, on real data, on the first device that each side has.

    pip install -e '.[benchmark]'
    python experiments/benchmark.py [WORKLOAD ...] [--json] [--scale 0.2] [--store MACHINE]

The two sides take turns on the same items in one process, the peer at its best setting. Wherever
they can start from the same weights, a workload also checks that they compute the same thing.
"""

import argparse
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # It is run by its path.

from lengthxfer import console


def main() -> None:
    console.keep_freed_memory()  # For both sides. It must precede the imports, which start threads.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The two share a GPU.
    from experiments.common import results
    from experiments.speed.workloads.configs import WORKLOADS
    from experiments.speed.workloads.report import measure, print_report

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--scale", type=float, default=1, help="times the usual amount of work")
    parser.add_argument("--steps", type=int, help="the scale, in LeTraNets' 20 long-to-short steps")
    parser.add_argument("--store", metavar="MACHINE", help="write results/benchmark.MACHINE.md")
    options = parser.parse_args()
    scale = options.steps / 20 if options.steps else options.scale
    if options.store and (options.json or scale != 1):
        parser.error("--store needs the usual scale, and no --json")
    if unknown := set(options.workloads).difference(WORKLOADS):
        parser.error(f"no workload is called {min(unknown)}")
    if options.store:
        results.report.origins.append(results.origin())
    report = measure({name: WORKLOADS[name][0] for name in options.workloads or WORKLOADS}, scale)
    if options.json:
        print(json.dumps(report, indent=1))
    else:
        print_report(report)
    if options.store:
        command = ["python experiments/benchmark.py", *options.workloads, "--store", options.store]
        results.write(f"benchmark.{options.store}", " ".join(command))


if __name__ == "__main__":
    main()
