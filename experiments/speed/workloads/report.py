"""Timing several workloads, and printing their figures."""

import os
import sys
from typing import Any

import jax
import torch

from experiments.common.configs import Row, make_config
from experiments.common.tables import keep_table, print_table
from experiments.speed.workloads import bert, embedding, letranets, lstm
from experiments.speed.workloads.configs import WORKLOADS
from experiments.speed.workloads.peer_device import PEER_DEVICE
from experiments.speed.workloads.race import race

BUILDERS = {  # With each workload's title.
    "long_to_short": (letranets.step, "LeTraNets step, MOV_EN, long to short"),
    "short_to_long": (letranets.step, "The same, short to long"),
    "contextual": (letranets.step, "The same, on contextual vectors"),
    "prediction": (letranets.prediction, "Prediction from raw long reviews"),
    "pretraining": (bert.pretraining, "Small BERT pretraining"),
    "pretraining_conv_pool": (bert.pretraining, "With a conv-pool layer, which the peer lacks"),
    "pretraining_modern": (bert.pretraining, "Modern pretraining"),
    "encoder_lstm": (lstm.epoch, "Encoder-LSTM epoch, IMDb"),
} | {
    f"embed_{size}_{length}": (embedding.embedding, f"`embed`, e5-{size}-v2, {texts}")
    for size in ("small", "base")
    for length, texts in {"short": "sentences", "long": "long reviews"}.items()
}


def measure(rows: dict[str, Row], scale: float) -> dict[str, Any]:
    """Times the named workloads under these configs, and describes the machine."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    figures = {}
    for name, row in rows.items():
        print(f"Timing {name}", file=sys.stderr)
        workload = BUILDERS[name][0](make_config(row), scale)
        figures[name] = race(workload) | {"target": WORKLOADS[name][1]}
        print(figures[name], file=sys.stderr)
    machine = {"cores": os.cpu_count(), "device": jax.devices()[0].device_kind}
    machine |= {"peer_device": str(PEER_DEVICE), "jax": jax.__version__, "torch": torch.__version__}
    return machine | {"workloads": figures}


def print_report(report: dict[str, Any]) -> None:
    machine = dict(report)
    figures = machine.pop("workloads")
    header = ["Workload", "The peer's best setting", "Aim", "Times as fast", "Range"]
    header += ["Tokens a second, ours / theirs", "Warm-up in s, ours / theirs"]
    rows = [
        [BUILDERS[name][1], x["setting"], f"{WORKLOADS[name][1]}", *_row(**x)]
        for name, x in figures.items()
    ]
    print_table(header, rows)
    keys = ["items", "ours_ms", "peer_ms", "peak_gflops", "share_of_peak", "ratio_by_setting"]
    rows = [[name, *(str(each.get(key, "")) for key in keys)] for name, each in figures.items()]
    keep_table(", ".join(f"{key} {x}" for key, x in machine.items()), ["Workload", *keys], rows)


def _row(**x: Any) -> list[str]:
    return [
        f"{x['ratio']:.2f}",
        f"{x['lowest_ratio']:.2f} to {x['highest_ratio']:.2f}",
        f"{x['ours_tokens_per_second']:,.0f} / {x['peer_tokens_per_second']:,.0f}",
        f"{x['ours_warm_up_seconds']:.1f} / {x['peer_warm_up_seconds']:.1f}",
    ]
