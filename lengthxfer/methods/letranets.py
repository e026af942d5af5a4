"""LeTraNets' objective and its three training mechanisms (section 3.2 of the paper).

    L = L_lone + L_bag + L_joint + lambda * KL(stronger || weaker)

| Source | Cross-entropy on          | Stronger | Weaker | KL on                 |
| long   | documents                 | bag      | lone   | their segments        |
| short  | segments (the real texts) | lone     | bag    | pseudo-long documents |
"""

from lengthxfer.training import losses
from lengthxfer.training.losses import Level
from lengthxfer.training.stages import Stage

_PARAMETERS = {
    "lone": ("lone_encoder", "lone_head"),
    "bag": ("bag_encoder", "attention", "bag_head"),
}


def letranets_stages(
    *,
    short_source: bool,
    joint_training: bool,
    prediction_regularization: float,
    stepwise_pretraining: bool,
) -> list[Stage]:
    stronger, weaker = ("lone", "bag") if short_source else ("bag", "lone")
    labelled: Level = "segment" if short_source else "document"
    pseudo: Level = "document" if short_source else "segment"

    def supervised(head: str, trains: tuple[str, ...], **more: losses.Term) -> Stage:
        return Stage(head, {head: losses.cross_entropy(head, labelled), **more}, trains, head)

    regularizer = {}
    if prediction_regularization:
        regularizer["regularization"] = losses.prediction_regularization(
            stronger, weaker, pseudo, prediction_regularization
        )
    steps = [
        supervised(stronger, ("embedding", *_PARAMETERS[stronger])),
        supervised(weaker, _PARAMETERS[weaker], **regularizer),
    ]
    if joint_training:
        steps.append(supervised("joint", ("joint_head",)))
    everything = Stage("all", {name: term for step in steps for name, term in step.terms.items()})
    return [*steps, everything] if stepwise_pretraining else [everything]
