"""A tree of parameters as the bytes of a safetensors file, which name no device."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

_KINDS = {"F32": "<f4", "I64": "<i8"}


def pack_weights(params: Mapping[str, Any]) -> bytes:
    """Serialises a tree of parameters, with "/" between the parts of each name."""
    flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
    kinds = {key: "<i8" if np.asarray(x).dtype == np.int64 else "<f4" for key, x in flat.items()}
    return safetensors.numpy.save({k: np.ascontiguousarray(x, kinds[k]) for k, x in flat.items()})


def unpack_weights(content: bytes) -> dict[str, Any]:
    """Reads what `pack_weights` wrote, as read-only views of `content`.

    `safetensors.numpy.load` copies the weights, which doubles their memory and loading time.
    """
    start = 8 + int.from_bytes(content[:8], "little")
    flat = {}
    for key, entry in json.loads(content[8:start]).items():
        first, last = entry["data_offsets"]
        data = memoryview(content)[start + first : start + last]
        flat[key] = np.frombuffer(data, _KINDS[entry["dtype"]]).reshape(entry["shape"])
    return dict(traverse_util.unflatten_dict(flat, sep="/"))
