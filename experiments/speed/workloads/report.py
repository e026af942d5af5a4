"""Timing several workloads, and printing their figures."""

import os
import sys
from typing import Any

import jax
import torch

from experiments.common.configs import Row, make_config
from experiments.common.tables import print_table
from experiments.speed.workloads import bert, letranets, lstm
from experiments.speed.workloads.configs import WORKLOADS
from experiments.speed.workloads.peer_device import PEER_DEVICE
from experiments.speed.workloads.race import race

BUILDERS = {
    "long_to_short": letranets.step,
    "short_to_long": letranets.step,
    "prediction": letranets.prediction,
    "pretraining": bert.pretraining,
    "pretraining_conv_pool": bert.pretraining,
    "encoder_lstm": lstm.epoch,
    "frozen_features": bert.frozen_features,
}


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
