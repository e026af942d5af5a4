"""The device of the PyTorch peers, their precision, and moving arrays to it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lengthxfer.ops.products import has_fast_bfloat16

# On a TPU host there is no CUDA, and the peer runs on the CPU. The report names both devices.
PEER_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: Any) -> torch.Tensor:
    """Copies an array to the peer's device, with integers as PyTorch wants them."""
    array = np.array(array, order="C")
    return torch.from_numpy(array.astype(int) if array.dtype.kind == "i" else array).to(PEER_DEVICE)


def in_each_precision(new: Callable[[Any], Callable]) -> dict[str, Callable]:
    """Builds a peer in float32 and, where that can pay, in bfloat16. `new` takes an autocast."""
    kinds = {"float32": False} | ({"bfloat16": True} if has_fast_bfloat16() else {})
    return {
        name: new(torch.autocast(PEER_DEVICE.type, torch.bfloat16, enabled=is_on))
        for name, is_on in kinds.items()
    }
