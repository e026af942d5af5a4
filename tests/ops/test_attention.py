import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lengthxfer.ops import attention
from tests import toys

RANDOM = np.random.default_rng(0)
QUERY, KEY, VALUE = (RANDOM.normal(size=(3, size, 2, 8)).astype(np.float32) for size in (2, 6, 6))
MASK = np.arange(6) < np.array([[6], [3], [0]])


def test_the_kernels_arguments_mean_what_the_definition_does():
    """XLA's stand-in takes the same arguments as cuDNN's kernel, which needs a GPU."""
    fused = jax.jit(attention.fused, static_argnums=4)(QUERY, KEY, VALUE, MASK, "xla")
    assert np.isfinite(fused).all()
    toys.assert_trees_close(fused[:2], jax.jit(attention.attend)(QUERY, KEY, VALUE, MASK)[:2])


@pytest.mark.parametrize(
    ("kind", "capability", "dtype", "dropout", "is_fused"),
    [
        ("NVIDIA H100", "9.0", jnp.bfloat16, None, True),
        ("NVIDIA H100", "9.0", jnp.bfloat16, abs, False),
        ("NVIDIA H100", "9.0", jnp.float32, None, False),
        ("NVIDIA TITAN RTX", "7.5", jnp.bfloat16, None, False),
        ("TPU v4", None, jnp.bfloat16, None, False),
    ],
)
def test_the_kernel_is_used_only_where_it_applies(
    monkeypatch, kind, capability, dtype, dropout, is_fused
):
    device, calls = types.SimpleNamespace(device_kind=kind, compute_capability=capability), []
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(attention, "fused", lambda *arguments: calls.append(arguments[-1]))
    inputs = (each.astype(dtype) for each in (QUERY, KEY, VALUE))
    jax.eval_shape(lambda *arrays: attention.attend(*arrays, MASK, dropout), *inputs)
    assert calls == ["cudnn"] * is_fused
