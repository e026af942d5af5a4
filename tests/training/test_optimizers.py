import jax
import numpy as np
import optax
import pytest

from lengthxfer.training.devices import Devices
from lengthxfer.training.muon import muon
from lengthxfer.training.optimizers import averaged_weights
from tests import toys


def test_follows_zeilers_rule_and_limits_only_the_heads():
    random = np.random.default_rng(0)
    start = random.normal(size=(5, 3)) * [0.1, 1, 4]
    params = {"lone_head": {"kernel": start}, "other_head": {"kernel": start}}
    optimizer = toys.optimizer(heads=["lone_head"], max_norm=3.0).transform
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    free, limited, squared_gradient, squared_update = start, start, 0, 0
    for gradient in random.normal(size=(20, 5, 3)):
        updates, state = update(jax.tree.map(lambda _, g=gradient: g, params), state, params)
        params = optax.apply_updates(params, updates)

        squared_gradient = 0.95 * squared_gradient + 0.05 * gradient**2
        change = -np.sqrt((squared_update + 1e-6) / (squared_gradient + 1e-6)) * gradient
        squared_update = 0.95 * squared_update + 0.05 * change**2
        free, limited = free + change, limited + change
        limited = limited * np.minimum(1, 3 / np.linalg.norm(limited, axis=0))
    assert np.linalg.norm(free, axis=0).max() > 3
    np.testing.assert_allclose(params["other_head"]["kernel"], free, atol=1e-5)
    np.testing.assert_allclose(params["lone_head"]["kernel"], limited, atol=1e-5)


def test_adam_decays_its_rate_and_penalises_only_heads_as_keras_does():
    params = {"lone_head": {"kernel": np.ones((1, 1)), "bias": np.ones(1)}}
    settings = {"learning_rate": 0.1, "learning_rate_decay": 0.5}
    optimizer = toys.optimizer(settings, heads=["lone_head"], task="classify", l2=1.0).transform
    state = optimizer.init(params)
    for step in range(3):
        gradients = {"lone_head": {"kernel": -np.ones((1, 1)), "bias": -np.ones(1)}}
        updates, state = optimizer.update(gradients, state, params)
        # Under a constant gradient, Adam moves by its rate. The penalty adds 2 to the -1.
        rate = 0.1 / (1 + 0.5 * step)
        assert updates["lone_head"]["bias"][0] == pytest.approx(rate, rel=1e-4)
        assert updates["lone_head"]["kernel"][0, 0] == pytest.approx(-rate, rel=1e-4)


def first_updates(settings, params, gradients, **options):
    settings = {"learning_rate": 1.0, "schedule": "constant"} | settings
    optimizer = toys.optimizer(settings, task="pretrain", **options).transform
    return jax.jit(optimizer.update)(gradients, optimizer.init(params), params)[0]


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [6] * 8),
        ("linear", [2, 4, 6, 5, 4, 3, 2, 1]),
        ("cosine", [2, 4, *(3 + 3 * np.cos(np.pi * np.arange(6) / 6))]),
        ("inverse_time", 6 / (1 + np.arange(8) / 1000)),
    ],
)
def test_schedules(schedule, rates):
    settings = {"learning_rate": 6.0, "schedule": schedule, "warmup_share": 0.375}
    rate = toys.optimizer(settings, steps=8).learning_rate
    np.testing.assert_allclose([rate(step) for step in range(8)], rates, rtol=1e-5)


def test_adamw_shrinks_only_matrices():
    params = {"layer": {"kernel": np.ones((1, 1), "f4"), "bias": np.ones(1, "f4")}}
    updates = first_updates({"weight_decay": 0.25}, params, jax.tree.map(np.zeros_like, params))
    assert (updates["layer"]["kernel"].item(), updates["layer"]["bias"].item()) == (-0.25, 0)


def test_muon_orthogonalises_hidden_matrices_and_leaves_the_rest_to_adamw():
    random = np.random.default_rng(0)
    shapes = {"layer": ("kernel", (3, 8, 8)), "tokens": ("embedding", (9, 8))}
    shapes |= {"head": ("kernel", (8, 2)), "norm": ("scale", (8,))}
    gradients = {x: {y: random.normal(size=z).astype("f4")} for x, (y, z) in shapes.items()}
    gradients["layer"]["kernel"] *= np.geomspace(1, 30, 8, dtype="f4")
    params = jax.tree.map(np.zeros_like, gradients)
    with_muon, adamw = (
        first_updates({"optimizer": name}, params, gradients, heads=["head"])
        for name in ("muon", "adamw")
    )
    update = with_muon.pop("layer")["kernel"]
    singular_values = np.linalg.svdvals(update.reshape(24, 8))
    assert singular_values.max() < 2 * singular_values.min()
    assert np.sqrt(np.mean(update**2)) == pytest.approx(0.2, rel=0.25)
    toys.assert_trees_close(with_muon, {name: adamw[name] for name in with_muon})


@pytest.mark.parametrize(
    ("dtype", "parallel", "count", "tolerance"),
    [("float32", "jit", 1, 1e-4), ("float32", "pmap", 2, 1e-4), ("bfloat16", "jit", 4, 0.05)],
)
def test_muon_has_the_updates_and_the_state_of_optaxs(dtype, parallel, count, tolerance):
    random, devices = np.random.default_rng(0), Devices(tuple(jax.devices()[:count]), parallel)
    shapes = {"tall": (12, 4), "wide": (4, 12), "again": (4, 12), "other": (3, 5)}
    params = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    ours, theirs = (
        muon(1.0, 0.1, dtype),
        optax.contrib.muon(1.0, weight_decay=0.1, consistent_rms=0.2),
    )
    step = devices.compile(
        lambda x, _: ours.update(x, ours.init(x), x, devices=devices), donate=False
    )
    found = step(params, devices.distribute(np.zeros(count)))
    toys.assert_trees_close(found, theirs.update(params, theirs.init(params), params), tolerance)


def test_no_device_repeats_anothers_iterations():
    def operations(count):
        devices, transform = Devices(tuple(jax.devices()[:count])), muon(1.0, 0.0, "float32")
        update = jax.jit(lambda x: transform.update(x, transform.init(x), x, devices=devices))
        return update.lower(list(np.ones((8, 256, 256), "f4"))).compile().cost_analysis()["flops"]

    assert operations(8) < operations(1) / 6


def test_clipping_scales_the_whole_gradient():
    params = {"layer": {"bias": np.zeros(2, "f4")}}
    settings = {"optimizer": "adadelta", "clip_norm": 5e-4}
    clipped = first_updates(settings, params, {"layer": {"bias": np.float32([30, 40])}})
    small = {"layer": {"bias": np.float32([3e-4, 4e-4])}}
    toys.assert_trees_close(clipped, first_updates(settings | {"clip_norm": 0.0}, params, small))


def test_averaging_follows_the_weights_and_changes_no_update():
    def steps(share):
        transform = toys.optimizer({"averaging": share}).transform
        params, seen = {"w": np.ones(2, np.float32)}, []
        state = transform.init(params)
        for gradient in np.float32([[1, -2], [3, 1], [-1, 1]]):
            updates, state = transform.update({"w": gradient}, state, params)
            params = {"w": params["w"] + updates["w"]}
            seen.append(params["w"])
        return np.array(seen), averaged_weights(state)

    (plain, none), (weights, average) = steps(0.0), steps(0.5)
    np.testing.assert_array_equal(weights, plain)
    np.testing.assert_allclose(average["w"], 1 / 8 + [1 / 8, 1 / 4, 1 / 2] @ plain, rtol=1e-6)
    assert none == {}
