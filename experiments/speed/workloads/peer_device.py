"""The device of the PyTorch peers, and moving arrays to it."""

from typing import Any

import numpy as np
import torch

# On a TPU host there is no CUDA, and the peer runs on the CPU. The report names both devices.
PEER_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: Any) -> torch.Tensor:
    """Copies an array to the peer's device, with integers as PyTorch wants them."""
    array = np.array(array, order="C")
    return torch.from_numpy(array.astype(int) if array.dtype.kind == "i" else array).to(PEER_DEVICE)
