"""LeTraNets on MOV_EN: its training steps, and prediction from raw text."""

import functools

import jax
import numpy as np
from ml_collections import ConfigDict

from lengthxfer.batching.documents import token_counts
from lengthxfer.data.splits import load_transfer_data
from lengthxfer.flags import load_config
from lengthxfer.tasks import export
from lengthxfer.tasks.folds import Folds
from lengthxfer.tasks.methods import has_short_source
from lengthxfer.tasks.readers import CnnReader
from lengthxfer.training.devices import Devices
from speed.letranets_peer import Peer
from speed.race import Workload, check_same, check_steps, stepper


def _folds(direction: str) -> tuple[ConfigDict, functools.partial[Folds], list[str]]:
    config = load_config("mov_en")
    config.data.direction, config.data.score_on = direction, "dev"
    config.model.stepwise_pretraining = False  # The one stage is the costliest of the four.
    data, reader = load_transfer_data(**config.data), CnnReader(config, raw=False)
    source, _ = reader.read(data.source.texts, [])
    devices = Devices(tuple(jax.devices()[:1]))
    make = functools.partial(Folds, config, reader, source, data.source.labels, 2, devices)
    return config, make, data.source.texts


def step(direction: str, scale: float) -> Workload:
    """From lists of token ids to updated weights."""
    config, make_folds, _ = _folds(direction)

    def sides() -> tuple:
        folds = make_folds()
        params = jax.device_get(folds.initial_params(0, jax.random.key(0)))
        ours, model = stepper(folds.trainer, params), config.model
        peer = Peer(
            params, model.dropout, model.prediction_regularization, has_short_source(config)
        )
        return lambda examples: ours(folds.batcher.batch(examples)), peer.step

    sampler, count = make_folds().sampler(0, 0), 100 if has_short_source(config) else 20
    batches = [sampler.examples(index) for index in range(2 + max(1, round(count * scale)))]
    timed = sides()
    config.model.dropout = 0.0  # The two draw different masks.
    same = functools.partial(check_steps, sides, batches[:3])
    tokens = sum(token_counts(each.documents).sum() for each in batches[2:])
    return Workload(batches[:2], batches[2:], tokens, *timed, check=same)


def prediction(scale: float) -> Workload:
    """From lists of 400 long reviews to their probabilities, by the model as it is saved."""
    config, make_folds, texts = _folds("long_to_short")
    folds, random = make_folds(), np.random.default_rng(0)
    params = jax.tree.map(  # Heads start at zero, and would hide any difference.
        lambda x: x + random.normal(0, 0.02, x.shape).astype(np.float32),
        jax.device_get(folds.initial_params(0, jax.random.key(0))),
    )
    parts = folds.reader.standalone(params)
    model = export.trained_model(folds.model, *parts, config=config, classes=[0, 1], labels=[0, 1])
    peer = Peer(model.params, 0.0, 0.0, short_source=False)

    def theirs(texts: list[str]) -> np.ndarray:
        return peer.predict(model.tokens.encode(texts))

    def same() -> None:
        check_same(model.probabilities(texts[:8]), theirs(texts[:8]))

    lists = [texts[start::4] for start in range(4)][: max(1, round(4 * scale))]
    tokens = sum(token_counts(model.tokens.encode(each)).sum() for each in lists)
    return Workload(lists[:1], lists, tokens, model.probabilities, theirs, check=same)
