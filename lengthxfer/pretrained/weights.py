"""A tree of parameters as the bytes of a safetensors file, which name no device."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util


def pack_weights(params: Mapping[str, Any]) -> bytes:
    flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
    return safetensors.numpy.save({key: np.ascontiguousarray(x) for key, x in flat.items()})


def unpack_weights(content: bytes) -> dict[str, Any]:
    return dict(traverse_util.unflatten_dict(safetensors.numpy.load(content), sep="/"))
