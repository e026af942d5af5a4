"""A config that brings a model and a data set of its own. It needs no network, and no checkout.

    python -m lengthxfer.main --config=own_method.py --workdir=runs/own --save-model
    lengthxfer predict runs/own/model texts.txt --register own_method.py

The model averages the logits of a text's sentences, and its loss adds the entropy of the result.
The reviews are made from templates, so their score shows the code at work and no more.
"""

import random
from typing import Any

import flax.linen as nn
from etils import epath
from ml_collections import ConfigDict

import lengthxfer
from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.config import default_config
from lengthxfer.data.splits import Splits
from lengthxfer.keys import Key, at_least
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.documents import document_method
from lengthxfer.methods.method import Method
from lengthxfer.models import Documents, Outputs
from lengthxfer.models.layers import head, mean_over_segments, token_vectors
from lengthxfer.training.losses import cross_entropy, masked_mean
from lengthxfer.training.stages import Mean, Stage


class MeanCNN(nn.Module):
    """Classifies each of S segments, and gives each of D documents the mean of their logits."""

    embedding: nn.Module | None  # None over a pretrained encoder.
    encoder: nn.Module
    num_classes: int

    @nn.compact
    def __call__(self, documents: Documents, *, train: bool = False) -> Outputs:
        (segments_SxH,) = self.encoder(token_vectors(self.embedding, documents), documents.segments)
        logits_SxC = head(self.num_classes, "output")(segments_SxH)
        return Outputs.from_logits(mean_over_segments(logits_SxC, documents))


def build(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> Method:
    def entropy(outputs: Outputs, batch: Batch) -> Mean:
        entropies_D = -(outputs.probabilities * nn.log_softmax(outputs.logits)).sum(axis=1)
        return masked_mean(config.model.entropy_weight * entropies_D, batch.labels != PADDING_ROW)

    backbone = open_backbone(config, splits)
    model = MeanCNN(backbone.embedding(), backbone.encoder(), len(splits.classes))
    stages = [Stage("all", {"labels": cross_entropy(), "entropy": entropy})]
    return document_method(config, splits, backbone, model, stages, heads=["output"])


def load_cafes() -> dict[str, list[Any]]:
    """Makes reviews of one sentence to train on, and of six to score."""
    draw = random.Random(0)
    things = "coffee", "cake", "service", "music", "terrace", "soup", "bread", "tea"
    verdicts = {"good": ("fine", "lovely", "superb"), "bad": ("dull", "awful", "poor")}

    def reviews(count: int, sentences: int) -> list[tuple[str, str]]:
        def sentence(label: str) -> str:
            return f"The {draw.choice(things)} was {draw.choice(verdicts[label])}."

        labels = list(verdicts) * (count // 2)
        return [(" ".join(sentence(x) for _ in range(sentences)), x) for x in labels]

    return {"short_train": reviews(200, 1), "long_test": reviews(50, 6)}


ENTROPY_WEIGHT = Key("model.entropy_weight", 0.1, "The weight of the entropy term.", at_least(0))
lengthxfer.register_method("mean_cnn", build, keys=[ENTROPY_WEIGHT], modules=[MeanCNN])
lengthxfer.register_data("cafes", load_cafes)


def get_config() -> ConfigDict:
    config = default_config("transfer")
    config.data.name, config.model.name = "cafes", "mean_cnn"
    config.model.vectors, config.model.embedding_size, config.model.filters = "random", 32, 16
    config.train.folds, config.train.learning_rate = 2, 10.0
    return config
