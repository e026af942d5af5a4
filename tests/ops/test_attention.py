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


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("drops", [False, True])
def test_attending_by_heads_gives_the_definitions_values_and_gradients(heads, drops):
    is_kept = RANDOM.random((3, heads, 2, 6)) < 0.7
    dropout = (lambda weights: jnp.where(is_kept, weights / 0.7, 0)) if drops else None
    inputs = [each[:, :, :heads] for each in (QUERY, KEY, VALUE)]

    def value_and_gradients(form):
        context, backward = jax.vjp(lambda *arrays: form(*arrays, MASK, dropout), *inputs)
        return context, backward(inputs[0])

    both = jax.jit(value_and_gradients, static_argnums=0)
    toys.assert_trees_close(both(attention.by_heads), both(attention.all_at_once))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators keep the weights")
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_long_texts_keep_no_weights_for_the_backward_pass(dtype):
    states, mask = jax.ShapeDtypeStruct((2, 512, 4, 8), dtype), np.ones((2, 512), bool)
    context, kept = jax.eval_shape(
        lambda *arrays: jax.vjp(lambda *x: attention.attend(*x, mask), *arrays), *[states] * 3
    )
    assert context.dtype == dtype
    assert 0 < sum(array.size for array in jax.tree.leaves(kept)) < 512 * 512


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
