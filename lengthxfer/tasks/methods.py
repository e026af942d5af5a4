"""The table behind `model.name`. A method is a model and the stages that train it."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
from ml_collections import ConfigDict

from lengthxfer.errors import UserError
from lengthxfer.methods.letranets import letranets_stages
from lengthxfer.models import CNN, BaggedCNN, CNNx2, LeTraNets, MILNet
from lengthxfer.tasks.readers import Reader
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.stages import Stage


@dataclasses.dataclass(frozen=True)
class Method:
    model: nn.Module
    stages: list[Stage]
    pseudo_long: bool = False  # Whether short source texts are concatenated for training.


def has_short_source(config: ConfigDict) -> bool:
    return str(config.data.direction).startswith("short")


def check_source(config: ConfigDict) -> None:
    """Some systems can only learn from one length."""
    name, source = config.model.name, "short" if has_short_source(config) else "long"
    if (needed := {"milnet": "long", "masm_cnn": "short"}.get(name, source)) != source:
        raise UserError(f"{name} trains on {needed} texts; use data.direction={needed}_to_{source}")


def _supervised(model: nn.Module, head: str) -> Method:
    return Method(model, [Stage("all", {head: cross_entropy(head)})])


def _cnn(config: ConfigDict, reader: Reader, classes: int) -> Method:
    model = CNN(reader.embedding(), reader.encoder(), classes, config.model.dropout)
    return _supervised(model, "lone")


def _cnnx2(config: ConfigDict, reader: Reader, classes: int) -> Method:
    model = CNNx2(
        reader.embedding(), reader.encoder(), reader.encoder(), classes, config.model.dropout
    )
    return _supervised(model, "lone")


def _bagged_cnn(config: ConfigDict, reader: Reader, classes: int) -> Method:
    model = BaggedCNN(reader.embedding(), reader.encoder(), classes, config.model.dropout)
    return _supervised(model, "bag")


def _milnet(config: ConfigDict, reader: Reader, classes: int) -> Method:
    model = MILNet(reader.embedding(), reader.encoder(), classes, config.model.dropout)
    return _supervised(model, "bag")


def _letranets(config: ConfigDict, reader: Reader, classes: int) -> Method:
    model = LeTraNets(
        reader.embedding(),
        lone_encoder=reader.encoder(),
        bag_encoder=reader.encoder(),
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


METHODS: dict[str, Callable[[ConfigDict, Reader, int], Method]] = {
    "letranets": _letranets,
    "bagged_cnn": _bagged_cnn,
    "cnn": _cnn,
    "cnnx2": _cnnx2,
    "milnet": _milnet,
}
