"""Times the hot paths beside PyTorch, on real data, on the first device that each side has.

    pip install -e '.[benchmark]'
    python experiments/benchmark.py [WORKLOAD ...] [--json] [--scale 0.2] [--store MACHINE]

The two sides take turns on the same items in one process, in full float32. Wherever they
can start from the same weights, a workload also checks that they compute the same thing.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # It is run by its path.

from lengthxfer import console

console.keep_freed_memory()  # As the commands do, before any threads start. It serves both sides.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The two share a GPU.

import jax  # noqa: E402
import torch  # noqa: E402

from experiments.common.configs import Row, make_config  # noqa: E402
from experiments.common.tables import print_table  # noqa: E402
from experiments.speed.workloads import bert, letranets, lstm  # noqa: E402
from experiments.speed.workloads.configs import WORKLOADS, benchmark_result  # noqa: E402
from experiments.speed.workloads.peer_device import PEER_DEVICE  # noqa: E402
from experiments.speed.workloads.race import race  # noqa: E402

BUILDERS = {
    "long_to_short": letranets.step,
    "short_to_long": letranets.step,
    "prediction": letranets.prediction,
    "pretraining": bert.pretraining,
    "pretraining_conv_pool": bert.pretraining,
    "encoder_lstm": lstm.epoch,
    "frozen_features": bert.frozen_features,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--scale", type=float, default=1, help="times the usual amount of work")
    parser.add_argument("--steps", type=int, help="the scale, in LeTraNets' 20 long-to-short steps")
    parser.add_argument("--store", metavar="MACHINE", help="also write results/benchmark/MACHINE")
    options = parser.parse_args()
    scale = options.steps / 20 if options.steps else options.scale
    if options.store and (options.workloads or scale != 1):
        parser.error("--store needs all the workloads, at their usual scale")
    if unknown := set(options.workloads).difference(WORKLOADS):
        parser.error(f"no workload is called {min(unknown)}")
    report = measure({name: WORKLOADS[name][0] for name in options.workloads or WORKLOADS}, scale)
    if options.store:
        benchmark_result(options.store).write({"values": report})
    if options.json:
        print(json.dumps(report, indent=1))
    else:
        print_report(report)


def measure(rows: dict[str, Row], scale: float) -> dict[str, Any]:
    """Times the named workloads under these configs, and describes the machine."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    figures = {}
    for name, row in rows.items():
        print(f"Timing {name}", file=sys.stderr)
        workload = BUILDERS[name](make_config(row), scale)
        figures[name] = race(workload) | {"target": WORKLOADS[name][1]}
    machine = {"cores": os.cpu_count(), "device": jax.devices()[0].device_kind}
    machine |= {"peer_device": str(PEER_DEVICE), "jax": jax.__version__, "torch": torch.__version__}
    return machine | {"workloads": figures}


def print_report(report: dict[str, Any]) -> None:
    machine = dict(report)
    figures = machine.pop("workloads")
    print(", ".join(f"{key} {value}" for key, value in machine.items()), end="\n\n")
    header = ["Workload", "Times as fast", "Range", "Target", "Tokens a second", "Warm-up, s"]
    print_table(header, [[name, *_row(**each)] for name, each in figures.items()])
    for name, each in figures.items():
        if "share_of_peak" in each:
            print(f"{name}: {each['share_of_peak']:.0%} of {each['peak_gflops']:.0f} GFLOP/s")


def _row(**x: float) -> list[str]:
    return [
        f"{x['ratio']:.2f}",
        f"{x['lowest_ratio']:.2f} to {x['highest_ratio']:.2f}",
        f"{x['target']}",
        f"{x['ours_tokens_per_second']:,.0f} against {x['peer_tokens_per_second']:,.0f}",
        f"{x['ours_warm_up_seconds']:.1f} against {x['peer_warm_up_seconds']:.1f}",
    ]


if __name__ == "__main__":
    main()
