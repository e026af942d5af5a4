"""Timing several workloads, and printing their figures."""

import os
import sys
from typing import Any

import jax
import torch

from experiments.common.configs import Row, make_config
from experiments.common.tables import keep_table, print_table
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
TITLES = {  # Of a workload, and of its peer.
    "long_to_short": ("LeTraNets step, MOV_EN, long to short", "Length buckets"),
    "short_to_long": ("The same, short to long", "Length buckets"),
    "prediction": ("Prediction from raw long reviews", "The same, with our tokeniser"),
    "pretraining": ("Small BERT pretraining", "transformers"),
    "pretraining_conv_pool": ("With one conv-pool layer", "transformers, without it"),
    "encoder_lstm": ("Encoder-LSTM epoch, IMDb", "`nn.LSTM`, length buckets"),
    "frozen_features": ("Frozen encoder features", "transformers, sorted by length"),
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
    header = ["Workload", "PyTorch peer", "Aim", "Times as fast", "Range"]
    header += ["Tokens a second, ours / theirs", "Warm-up in s, ours / theirs"]
    rows = [[*TITLES[name], f"{WORKLOADS[name][1]}", *_row(**x)] for name, x in figures.items()]
    print_table(header, rows)
    keys = ["items", "ours_ms", "peer_ms", "peak_gflops", "share_of_peak"]
    rows = [[name, *(str(each.get(key, "")) for key in keys)] for name, each in figures.items()]
    keep_table(", ".join(f"{key} {x}" for key, x in machine.items()), ["Workload", *keys], rows)


def _row(**x: float) -> list[str]:
    return [
        f"{x['ratio']:.2f}",
        f"{x['lowest_ratio']:.2f} to {x['highest_ratio']:.2f}",
        f"{x['ours_tokens_per_second']:,.0f} / {x['peer_tokens_per_second']:,.0f}",
        f"{x['ours_warm_up_seconds']:.1f} / {x['peer_warm_up_seconds']:.1f}",
    ]
