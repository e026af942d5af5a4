"""The config of each workload, and the ratio that it is meant to reach. It needs no PyTorch."""

from experiments.common.configs import paper_recipe

# Without stepwise pretraining, the one stage is the costliest of the four.
_LETRANETS = paper_recipe("mov_en") | {"data.score_on": "dev", "model.stepwise_pretraining": False}
_FROM_LONG = {"data.direction": "long_to_short"}
_CONTEXTUAL = {"config": "mov_en", "data.score_on": "dev", "model.stepwise_pretraining": False}
_UNPOOLED = {"model.conv_pool_layers": 0}
WORKLOADS = {
    "long_to_short": (_LETRANETS | _FROM_LONG, 8),
    "short_to_long": (_LETRANETS | {"data.direction": "short_to_long"}, 4),
    "contextual": (_CONTEXTUAL | {"train.balance_classes": False}, 2),
    "prediction": (_LETRANETS | _FROM_LONG, 10),
    "pretraining": ({"config": "pretrain_small_bert"} | _UNPOOLED, 2),
    "pretraining_conv_pool": ({"config": "pretrain_small_bert", "model.conv_pool_layers": 1}, 4),
    "pretraining_modern": ({"config": "pretrain_modern"} | _UNPOOLED, 2),
    "encoder_lstm": ({"config": "imdb"}, 1.5),
} | {
    f"embed_{size}_{length}": (
        {"config": "mov_en_best", "data.score_on": "dev", "data.direction": direction}
        | {"model.pretrained": f"intfloat/e5-{size}-v2"},
        1.25,
    )
    for size in ("small", "base")
    for length, direction in {"short": "short_to_long", "long": "long_to_short"}.items()
}
