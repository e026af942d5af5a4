"""Pretrains a tiny modern encoder on a task's own texts: IMDb's, or those of data.name=task:NAME.

    python -m lengthxfer.main --config=configs/pretrain_modern_tiny.py

It takes about an hour on one core, and ends 3.06 nats under the unigram model at [MASK].
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    config = modern_config("pretrain")
    model, train = config.model, config.train
    model.layers, model.hidden_size, model.heads, model.feed_forward_size = 3, 128, 2, 256
    model.vocabulary_size, model.conv_pool_size = 8192, 4
    config.data.name, config.data.length = "task:imdb", 256
    train.steps, train.validate_every, train.mask_share = 9000, 1000, 0.3
    train.learning_rate, train.warmup_share = 4e-3, 0.05
    return config
