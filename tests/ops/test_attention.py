import functools
import types
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lengthxfer.ops import attention, splash
from lengthxfer.ops.products import true_float32
from tests import toys

RANDOM = np.random.default_rng(0)
QUERY, KEY, VALUE = (RANDOM.normal(size=(3, size, 2, 8)).astype(np.float32) for size in (2, 6, 6))
MASK = np.arange(6) < np.array([[6], [3], [0]])


def lowered(platform, function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(("size", "padded"), [(8, 8), (20, 24)])
def test_the_kernels_arguments_mean_what_the_definition_does(size, padded):
    """XLA's stand-in takes the same arguments as cuDNN's kernel, which needs a GPU."""
    inputs = [RANDOM.normal(size=(3, rows, 2, size)).astype(np.float32) for rows in (3, 5, 5)]

    @functools.partial(jax.jit, static_argnums=0)
    def value_and_gradients(form):
        context, backward = jax.vjp(lambda *arrays: form(*arrays, MASK[:, :5]), *inputs)
        return context, backward(inputs[0])

    with mock.patch("jax.nn.dot_product_attention", wraps=jax.nn.dot_product_attention) as kernel:
        fused = value_and_gradients(functools.partial(attention.fused, implementation="xla"))
    assert [x.shape for x in kernel.call_args.args] == [(3, rows, 2, padded) for rows in (4, 6, 6)]
    assert all(np.isfinite(each).all() for each in jax.tree.leaves(fused))
    both = fused, value_and_gradients(attention.attend)
    toys.assert_trees_close(*jax.tree.map(lambda rows: rows[:2], both))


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
    states, mask = jax.ShapeDtypeStruct((4, 512, 8, 8), dtype), np.ones((4, 512), bool)

    def value_and_gradients(*arrays):
        context, backward = jax.vjp(lambda *x: attention.attend(*x, mask), *arrays)
        assert context.dtype == dtype
        return backward(context)

    compiled = jax.jit(value_and_gradients).lower(*[states] * 3).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 8 * 512 * 512 * 2


@pytest.mark.parametrize("platform", ["cpu", "tpu", "cuda"])
def test_the_form_follows_the_platform_that_is_lowered_for(platform):
    states, mask = np.ones((1, 512, 4, 8), np.float32), np.ones((1, 512), bool)
    program = lowered(platform, attention.attend, states, states, states, mask)
    assert ("stablehlo.while" in program) == (platform == "cpu")


def test_long_texts_get_their_dropout():
    states, mask = RANDOM.normal(size=(1, 260, 2, 4)).astype(np.float32), np.ones((1, 260), bool)
    is_kept = RANDOM.random((1, 2, 260, 260)) < 0.7

    def run(form):
        return jax.jit(lambda x: form(x, x, x, mask, lambda weights: weights * is_kept))(states)

    toys.assert_trees_close(run(attention.attend), run(attention.all_at_once))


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
    device = types.SimpleNamespace(device_kind=kind, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(attention, "fused", lambda query, *_, implementation: jnp.cos(query))
    inputs = [each[..., :5].astype(dtype) for each in (QUERY, KEY, VALUE)]
    for platform in "cuda", "cpu":
        program = lowered(platform, lambda *x: attention.attend(*x, MASK, dropout), *inputs)
        assert ("cosine" in program) == (is_fused and platform == "cuda")


def definition(query, key, value, ids, window):
    places = np.arange(ids.shape[1])
    is_near = abs(places[:, None] - places) <= (window or len(places))
    return attention.all_at_once(query, key, value, (ids[:, :, None] == ids[:, None]) & is_near)


@pytest.mark.parametrize(
    ("form", "window"),
    [
        *[(attention.attend, window) for window in (None, 20, 100)],
        *[(functools.partial(splash.attend, interpret=True), window) for window in (None, 20)],
        (lambda *x, window: attention.fused(*x[:3], attention.visible(x[3]), "xla"), None),
    ],
)
def test_packed_texts_see_only_themselves_in_values_and_gradients(form, window):
    ids = np.repeat([1, 2, 3, 0], [100, 7, 150, 4])[None]
    inputs = RANDOM.normal(size=(3, 1, 261, 2, 64)).astype(np.float32)
    is_token = ids[..., None, None] > 0

    def value_and_gradients(form):
        context, backward = jax.vjp(lambda *x: form(*x, ids, window=window) * is_token, *inputs)
        return context, backward(inputs[0])

    both = jax.jit(value_and_gradients, static_argnums=0)
    toys.assert_trees_close(both(form), both(definition), 1e-4)


def test_true_float32_does_not_reach_the_splash_kernel():
    states, mask = jnp.ones((1, 256, 1, 64), jnp.bfloat16), np.ones((1, 256), bool)
    with true_float32():
        gradient = jax.grad(lambda x: splash.attend(x, x, x, mask, window=None).sum())
        program = str(jax.make_jaxpr(gradient)(states))
    assert program.count("pallas_call") == 3
    assert "HIGHEST" not in program
