"""Puts a conv-pool layer into a pretrained encoder, and heals it on unlabelled texts.

    python -m lengthxfer.main --config=configs/shorten.py --config.model.pretrained=NAME \\
        --config.data.name=TEXTS --workdir=DIR

For e5-small-v2 it takes 16 minutes on two CPU cores with bfloat16. See docs/pretraining.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain")
    model, train = config.model, config.train
    model.pretrained, model.dropout = "intfloat/e5-small-v2", 0.0
    model.conv_pool_layers, model.conv_pool_after, model.conv_pool_width = 1, 2, 3
    config.data.held_out_rows = 96
    train.heal, train.next_sentence, train.dtype = True, False, "auto"
    train.steps, train.batch_size, train.validate_every = 1200, 16, 300
    train.learning_rate, train.weight_decay = 3e-4, 0.0
    return config
