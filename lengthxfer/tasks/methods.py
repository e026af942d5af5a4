"""The table behind `model.name`. A method is a model and the stages that train it."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
from ml_collections import ConfigDict

from lengthxfer.models import CNN, BaggedCNN, CNNx2, Embedding, LeTraNets, TextCNN
from lengthxfer.objectives.letranets import letranets_stages
from lengthxfer.objectives.losses import cross_entropy
from lengthxfer.objectives.stages import Stage


@dataclasses.dataclass(frozen=True)
class Method:
    model: nn.Module
    stages: list[Stage]
    pseudo_long: bool = False  # Whether short source texts are concatenated for training.


def has_short_source(config: ConfigDict) -> bool:
    return str(config.data.direction).startswith("short")


def _encoder(config: ConfigDict) -> TextCNN:
    return TextCNN(config.model.filter_widths, config.model.filters)


def _supervised(model: nn.Module, head: str) -> Method:
    return Method(model, [Stage("all", {head: cross_entropy(head)})])


def _cnn(config: ConfigDict, embedding: Embedding, classes: int) -> Method:
    return _supervised(CNN(embedding, _encoder(config), classes, config.model.dropout), "lone")


def _cnnx2(config: ConfigDict, embedding: Embedding, classes: int) -> Method:
    model = CNNx2(embedding, _encoder(config), _encoder(config), classes, config.model.dropout)
    return _supervised(model, "lone")


def _bagged_cnn(config: ConfigDict, embedding: Embedding, classes: int) -> Method:
    return _supervised(BaggedCNN(embedding, _encoder(config), classes, config.model.dropout), "bag")


def _letranets(config: ConfigDict, embedding: Embedding, classes: int) -> Method:
    model = LeTraNets(
        embedding,
        lone_encoder=_encoder(config),
        bag_encoder=_encoder(config),
        num_classes=classes,
        dropout=config.model.dropout,
        joint_training=config.model.joint_training,
        answer_by_segments=has_short_source(config),
    )
    stages = letranets_stages(
        short_source=has_short_source(config),
        joint_training=config.model.joint_training,
        prediction_regularization=config.model.prediction_regularization,
        stepwise_pretraining=config.model.stepwise_pretraining,
    )
    return Method(model, stages, pseudo_long=True)


METHODS: dict[str, Callable[[ConfigDict, Embedding, int], Method]] = {
    "letranets": _letranets,
    "bagged_cnn": _bagged_cnn,
    "cnn": _cnn,
    "cnnx2": _cnnx2,
}
