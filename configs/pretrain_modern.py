"""Pretrains a small modern encoder on 50 books. data.name=task:imdb takes a task's own texts.

    python -m lengthxfer.main --config=configs/pretrain_modern.py

By the speed of shorter runs, it takes 25 minutes on two CPU cores with bfloat16, and up to 90 on
others. On IMDb's texts, its held-out loss at [MASK] ends 2.8 nats under the unigram model's. See
docs/pretraining.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    config = modern_config("pretrain")
    config.train.steps, config.train.dtype = 8000, "auto"
    return config
