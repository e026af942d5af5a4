"""From a config's `train` keys to an optimiser and its schedule."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lengthxfer.training.muon import muon

ADADELTA_RHO = 0.95
_TABLES = ("embedding", "table")  # The parameters of `nn.Embed`, and of our `Embedding`.


class Optimizer(NamedTuple):
    transform: optax.GradientTransformation
    learning_rate: optax.Schedule
    is_adadelta: bool = False  # And no more, so that `row_updates.py` can stand in for it.


class WeightAverage(NamedTuple):
    """The moving average of the trained weights, as part of the optimiser's state."""

    params: Any


def make_optimizer(
    train: Mapping[str, Any],
    steps: int,
    heads: Collection[str] = (),
    *,
    l2: float | None = None,
    max_norm: float | None = None,
    tuned: Collection[str] = (),
) -> Optimizer:
    """Returns the optimiser of a stage of `steps` steps.

    Args:
        train: That section of a resolved config.
        heads: Top-level names of the output layers, which `l2` and `max_norm` apply to.
        l2: Their weights w cost l2 * |w|^2.
        max_norm: After each step, each class's weights w are w * min(1, max_norm / |w|).
        tuned: Top-level names of pretrained encoders, which take Adam at `train.tuning_rate`.
    """
    rate = _schedule(train, steps)
    transform = _update_rule(train, rate, heads)
    if l2 is not None:
        penalty = optax.add_decayed_weights(2 * l2, lambda params: _matrices_of(heads, params))
        transform = optax.chain(penalty, transform)
    if max_norm is not None:
        transform = optax.chain(transform, _limit_norms(max_norm, heads))
    if tuned:
        transform = optax.partition(
            {"encoder": optax.adam(train["tuning_rate"]), "other": transform},
            lambda params: {name: "encoder" if name in tuned else "other" for name in params},
        )
    if train["clip_norm"]:
        transform = optax.chain(optax.clip_by_global_norm(train["clip_norm"]), transform)
    schedule = rate if callable(rate) else optax.constant_schedule(rate)
    if share := train.get("averaging"):
        return Optimizer(optax.chain(transform, _average_weights(share)), schedule)
    return Optimizer(transform, schedule, train["optimizer"] == "adadelta")


def _average_weights(share: float) -> optax.GradientTransformation:
    """Moves an average this share of the way to each step's new weights. It changes no update."""

    def start(params: Any) -> WeightAverage:
        return WeightAverage(jax.tree.map(jnp.copy, params))

    def update(updates: Any, average: Any, params: Any = None) -> tuple[Any, WeightAverage]:
        new = optax.apply_updates(params, updates)
        return updates, WeightAverage(optax.incremental_update(new, average.params, share))

    return optax.GradientTransformation(start, update)


def averaged_weights(state: optax.OptState) -> dict[str, Any]:
    """Returns the `WeightAverage` in an optimiser's state, or `{}` if it keeps none."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, WeightAverage))
    return next((dict(x.params) for x in nodes if isinstance(x, WeightAverage)), {})


def _update_rule(
    train: Mapping[str, Any], rate: optax.ScalarOrSchedule, heads: Collection[str]
) -> optax.GradientTransformation:
    """Returns Adadelta with Kim's settings, Adam with Keras's, AdamW with RoBERTa's, or Muon."""
    name, weight_decay = train["optimizer"], train["weight_decay"]
    if name == "adadelta":
        return optax.adadelta(rate, rho=ADADELTA_RHO, eps=1e-6)
    if name == "adam":
        return optax.adam(rate, eps=1e-7)
    adamw = optax.adamw(
        rate,
        b2=0.98,
        eps=1e-6,
        weight_decay=weight_decay,
        mask=lambda params: _matrices_of(params.keys(), params),
    )
    if name == "adamw":
        return adamw

    def rule_of(path: Any, array: jax.Array) -> str:
        is_hidden = path[0].key not in heads and path[-1].key not in _TABLES
        return "muon" if is_hidden and array.ndim > 1 else "adamw"

    rules = {"muon": muon(rate, weight_decay, train["dtype"]), "adamw": adamw}
    return optax.partition(rules, lambda params: jax.tree.map_with_path(rule_of, params))


def _schedule(train: Mapping[str, Any], steps: int) -> optax.ScalarOrSchedule:
    """Returns the learning rate by step. Linear and cosine are zero just outside the run."""
    name, peak, decay = train["schedule"], train["learning_rate"], train["learning_rate_decay"]
    if name == "constant":
        return float(peak)
    if name == "inverse_time":
        return lambda step: peak / (1 + decay * step)
    warmup = max(1, round(train["warmup_share"] * steps))
    rise, remaining = optax.linear_schedule(peak / warmup, peak, warmup - 1), steps - warmup + 1
    if name == "cosine":
        fall = optax.cosine_decay_schedule(peak, max(remaining, 1))
    else:
        fall = optax.linear_schedule(peak, 0.0, remaining)
    return optax.join_schedules([rise, fall], [warmup - 1])


def _limit_norms(max_norm: float, heads: Collection[str]) -> optax.GradientTransformation:
    def limit(is_limited: bool, update: jax.Array, weights: jax.Array) -> jax.Array:
        if not is_limited:
            return update
        norms = jnp.linalg.norm(weights + update, axis=0)
        return jnp.where(norms > max_norm, (weights + update) * max_norm / norms - weights, update)

    def limit_all(updates: Any, params: Any) -> Any:
        return jax.tree.map(limit, _matrices_of(heads, params), updates, params)

    return optax.stateless(limit_all)


def _matrices_of(names: Collection[str], params: Any) -> Any:
    """Returns a mask like `params` that is true on the weight matrices under these names."""
    return jax.tree.map_with_path(lambda path, x: path[0].key in names and x.ndim > 1, params)
