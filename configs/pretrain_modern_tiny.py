"""Pretrains a tiny modern encoder on a task's own texts: IMDb's, or those of data.name=task:NAME.

    python -m lengthxfer.main --config=configs/pretrain_modern_tiny.py

On IMDb it takes about 70 minutes on one CPU core. Its held-out loss at [MASK] ends about 3.06 nats
under the unigram model. See docs/pretraining.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import TINY_MODERN, modern_config


def get_config() -> ConfigDict:
    config = modern_config("pretrain")
    config.update_from_flattened_dict(TINY_MODERN)
    train = config.train
    config.data.name, config.data.length = "task:imdb", 256
    train.steps, train.validate_every, train.mask_share = 9000, 1000, 0.3
    train.learning_rate, train.warmup_share = 4e-3, 0.05
    train.dtype = "auto"
    return config
