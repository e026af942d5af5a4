"""A tree of float32 parameters as the bytes of a safetensors file, which name no device."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util


def pack_weights(params: Mapping[str, Any]) -> bytes:
    """Serialises a tree of parameters, with "/" between the parts of each name."""
    flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
    return safetensors.numpy.save({key: np.ascontiguousarray(x, "<f4") for key, x in flat.items()})


def unpack_weights(content: bytes) -> dict[str, Any]:
    """Reads what `pack_weights` wrote, as read-only views of `content`.

    `safetensors.numpy.load` copies the weights, which doubles their memory and loading time.
    """
    start = 8 + int.from_bytes(content[:8], "little")
    flat = {}
    for key, entry in json.loads(content[8:start]).items():
        first, last = entry["data_offsets"]
        data = memoryview(content)[start + first : start + last]
        flat[key] = np.frombuffer(data, "<f4").reshape(entry["shape"])
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
