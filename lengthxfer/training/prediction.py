"""Class probabilities for many texts."""

from collections import defaultdict
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lengthxfer.batching.batches import PredictionBatches
from lengthxfer.training.devices import AXIS, Devices
from lengthxfer.training.stages import ANSWER
from lengthxfer.training.step import Params


class Predictor:
    def __init__(self, model: nn.Module, devices: Devices) -> None:
        def forward(params: Params, shards: Any) -> Any:
            def one(inputs: Any) -> dict[str, jax.Array]:
                outputs: Any = model.apply({"params": params}, inputs)
                heads = jax.tree.map(jax.nn.softmax, outputs.document_logits)
                return {**heads, ANSWER: outputs.probabilities}

            return jax.lax.all_gather(jax.lax.map(one, shards), AXIS, tiled=True)

        self._forward = devices.compile(forward, donate=False)

    def __call__(self, params: Params, data: PredictionBatches) -> dict[str, np.ndarray]:
        """Probabilities [texts, classes] under each head's name and under `ANSWER`."""
        parts = defaultdict(list)
        for inputs in data.inputs:
            for name, by_shard in jax.device_get(self._forward(params, inputs)).items():
                parts[name].extend(by_shard)
        return {name: np.concatenate(each)[data.rows] for name, each in parts.items()}
