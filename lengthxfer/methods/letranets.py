"""LeTraNets: its loss and its three training mechanisms (Amplayo, Lim and Hwang, 2019, 3.2).

    L = L_lone + L_bag + L_joint + lambda * KL(stronger || weaker)

The first three terms are the cross-entropies of the heads of `models/letranets.py`.

| Source | Cross-entropy on          | Stronger | Weaker | KL on                 |
| long   | documents                 | bag      | lone   | their segments        |
| short  | segments (the real texts) | lone     | bag    | pseudo-long documents |
"""

import jax
import optax
from etils import epath
from ml_collections import ConfigDict

from lengthxfer.batching.batches import PADDING_ROW, Batch
from lengthxfer.data.splits import Splits
from lengthxfer.keys import has_short_source
from lengthxfer.methods.backbones import open_backbone
from lengthxfer.methods.documents import document_method
from lengthxfer.methods.gradient import GradientMethod
from lengthxfer.models import LeTraNets, Outputs
from lengthxfer.training.losses import Level, cross_entropy, logits_of, masked_mean
from lengthxfer.training.stages import Mean, Stage, Term

_PARAMETERS = {
    "lone": ("lone_encoder", "lone_head"),
    "bag": ("bag_encoder", "attention", "bag_head"),
}


def build(config: ConfigDict, splits: Splits, folder: epath.Path | None) -> GradientMethod:
    backbone = open_backbone(config, splits)
    model = LeTraNets(
        backbone.embedding(),
        lone_encoder=backbone.encoder(),
        bag_encoder=backbone.encoder(),
        num_classes=len(splits.classes),
        dropout=config.model.dropout,
        joint_training=config.model.joint_training,
        answer_by_segments=has_short_source(config.data.direction),
    )
    heads = ["lone_head", "bag_head", *(["joint_head"] if model.joint_training else [])]
    return document_method(config, splits, backbone, model, stages(config), heads, pseudo_long=True)


def stages(config: ConfigDict) -> list[Stage]:
    """Returns the stages: each head alone, the stronger first, and then everything together."""
    labelled: Level
    unlabelled: Level
    if has_short_source(config.data.direction):
        stronger, weaker, labelled, unlabelled = "lone", "bag", "segment", "document"
    else:
        stronger, weaker, labelled, unlabelled = "bag", "lone", "document", "segment"

    def alone(head: str, trainable: tuple[str, ...], **more_terms: Term) -> Stage:
        terms = {head: cross_entropy(head, labelled), **more_terms}
        return Stage(head, terms, trainable, validated_head=head)

    regularizer = {}
    if weight := config.model.prediction_regularization:
        regularizer["regularization"] = regularization(stronger, weaker, unlabelled, weight)
    pretraining = [
        alone(stronger, ("embedding", *_PARAMETERS[stronger])),
        alone(weaker, _PARAMETERS[weaker], **regularizer),
    ]
    if config.model.joint_training:
        pretraining.append(alone("joint", ("joint_head",)))
    everything = Stage("all", {name: x for each in pretraining for name, x in each.terms.items()})
    return [*pretraining, everything] if config.model.stepwise_pretraining else [everything]


def regularization(stronger: str, weaker: str, level: Level, weight: float) -> Term:
    """Returns the prediction regularisation, by which the stronger head teaches the weaker.

        R = weight * mean_n sum_c p_nc (log p_nc - log q_nc)

    p and q [N, C] are the two heads' probabilities for the N rows at `level`. Unlike the paper's
    R_d, it is a mean and not a sum over segments, and p gets no gradient.
    """

    def term(outputs: Outputs, batch: Batch) -> Mean:
        log_p_NxC = jax.nn.log_softmax(jax.lax.stop_gradient(logits_of(outputs, stronger, level)))
        log_q_NxC = jax.nn.log_softmax(logits_of(outputs, weaker, level))
        divergences_N = optax.losses.kl_divergence_with_log_targets(log_q_NxC, log_p_NxC)
        documents = batch.inputs
        index_N = documents.segment_index if level == "segment" else documents.document_index
        return masked_mean(weight * divergences_N, index_N != PADDING_ROW)

    return term
