"""The document models that train one head on cross-entropy: CNN, CNNx2, BaggedCNN and MILNet."""

from typing import Any

import flax.linen as nn
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.data.splits import Splits
from lengthxfer.methods.backbones import Backbone, open_backbone
from lengthxfer.methods.documents import document_method
from lengthxfer.methods.gradient import GradientMethod
from lengthxfer.models import CNN, BaggedCNN, CNNx2, MILNet
from lengthxfer.training.losses import cross_entropy
from lengthxfer.training.stages import Stage


def cnn(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    return cnn_on(open_backbone(config, splits), config, splits)


def cnn_on(
    backbone: Backbone, config: ConfigDict, splits: Splits, **options: Any
) -> GradientMethod:
    """Builds the CNN on a given backbone, as baselines do, with `document_method`'s options."""
    model = CNN(backbone.embedding(), backbone.encoder(), len(splits.classes), config.model.dropout)
    return _one_head(config, splits, backbone, model, "lone", **options)


def cnnx2(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    backbone = open_backbone(config, splits)
    encoders = backbone.encoder(), backbone.encoder()
    model = CNNx2(backbone.embedding(), *encoders, len(splits.classes), config.model.dropout)
    return _one_head(config, splits, backbone, model, "lone")


def bagged_cnn(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    backbone, classes = open_backbone(config, splits), len(splits.classes)
    model = BaggedCNN(backbone.embedding(), backbone.encoder(), classes, config.model.dropout)
    return _one_head(config, splits, backbone, model, "bag")


def milnet(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    backbone, classes = open_backbone(config, splits), len(splits.classes)
    model = MILNet(backbone.embedding(), backbone.encoder(), classes, config.model.dropout)
    return _one_head(config, splits, backbone, model, "bag")


def _one_head(
    config: ConfigDict,
    splits: Splits,
    backbone: Backbone,
    model: nn.Module,
    head: str,
    **options: Any,
) -> GradientMethod:
    stages = [Stage("all", {head: cross_entropy()})]
    return document_method(config, splits, backbone, model, stages, [f"{head}_head"], **options)
