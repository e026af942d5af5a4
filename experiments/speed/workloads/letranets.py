"""LeTraNets on MOV_EN: its training steps, and prediction from raw text."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.common.configs import changed
from experiments.speed.workloads.letranets_peer import Peer
from experiments.speed.workloads.peer_device import in_each_precision
from experiments.speed.workloads.race import Workload, check_same, check_steps
from experiments.speed.workloads.steps import method_on_first_device, stepper
from lengthxfer.batching.batches import PAD
from lengthxfer.batching.documents import Document, into_parts, token_counts
from lengthxfer.batching.sampling import Sampler
from lengthxfer.data.splits import Splits
from lengthxfer.inference.classifier import Classifier
from lengthxfer.keys import has_short_source
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.tasks import transfer


def step(config: ConfigDict, scale: float) -> Workload:
    """Times a step from lists of token ids to updated weights. An item is the step's number."""
    splits, is_short = transfer.load_data(config).splits, has_short_source(config.data.direction)
    documents, vectors = open_backbone(config, splits).encode(
        splits.segmented(splits.training().texts)
    )
    sampler, count = (
        _sampler(config, splits, documents),
        max(1, round((100 if is_short else 20) * scale)),
    )
    steps = range(2 + count)
    examples = [sampler.examples(index) for index in steps]

    def sides(config: ConfigDict) -> tuple[Callable[[int], float], dict[str, Callable]]:
        method, model = method_on_first_device(config, splits), config.model
        params = jax.device_get(method.initial_params(0, jax.random.key(0)))
        batch, ours = method.batches(0).training, stepper(method.trainer, params)

        def new_peer(autocast: Any) -> Callable[[int], float]:
            peer = Peer(
                params, model.dropout, model.prediction_regularization, is_short, autocast, vectors
            )
            return lambda index: peer.step(examples[index])

        return lambda index: ours(batch(0, index)), in_each_precision(new_peer)

    def same() -> None:
        ours, peers = sides(changed(config, {"model.dropout": 0.0}))  # They draw different masks.
        check_steps(lambda: (ours, peers["float32"]), steps[:3])

    tokens = sum(token_counts(each.documents).sum() for each in examples[2:])
    return Workload(steps[:2], steps[2:], tokens, *sides(config), check=same)


def _sampler(config: ConfigDict, splits: Splits, documents: list[Document]) -> Sampler:
    """Draws the first fold's examples for the peer. The check fails if ours are not the same."""
    parts, text_of_part = into_parts(documents)
    return Sampler(
        parts,
        splits.training().labels[text_of_part],
        config.train.batch_size,
        seed=(config.seed, 0, 0),
        short=has_short_source(config.data.direction),
        pseudo_long=True,
    )


def prediction(config: ConfigDict, scale: float) -> Workload:
    """Times lists of 400 raw long reviews to their probabilities, by the model as it is saved."""
    splits, random = transfer.load_data(config).splits, np.random.default_rng(0)
    method, texts = method_on_first_device(config, splits), splits.labelled.texts
    params = jax.tree.map(  # Heads start at zero, and would hide any difference.
        lambda x: x + random.normal(0, 0.02, x.shape).astype(np.float32),
        jax.device_get(method.initial_params(0, jax.random.key(0))),
    )
    params["embedding"]["table"][PAD] = 0  # The peer reads this row, where ours ignores it.
    network = method.scorer(params).for_serving()
    model = Classifier(network, splits.classes, class_prior=[0.5, 0.5], about={})

    def new_peer(autocast: Any) -> Callable[[list[str]], np.ndarray]:
        peer = Peer(network.params, 0.0, 0.0, False, autocast)
        return autocast(lambda texts: peer.predict(network.tokens.encode(texts)))

    peers = in_each_precision(new_peer)

    def same() -> None:
        check_same(model.probabilities(texts[:8]), peers["float32"](texts[:8]))

    lists = [texts[start::4] for start in range(4)][: max(1, round(4 * scale))]
    tokens = sum(token_counts(network.tokens.encode(each)).sum() for each in lists)
    return Workload(lists[:1], lists, tokens, model.probabilities, peers, check=same)
