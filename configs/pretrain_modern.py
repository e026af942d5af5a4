"""Pretrains a small modern encoder on 50 books. data.name=task:imdb takes a task's own texts.

    python -m lengthxfer.main --config=configs/pretrain_modern.py

On the books it takes 3 minutes on two CPU cores with bfloat16, and up to 11 on others. Its held-out
loss at [MASK] ends at about 5.0, 1.8 nats under the unigram model. See docs/pretraining.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import modern_config


def get_config() -> ConfigDict:
    config = modern_config("pretrain")
    config.train.steps, config.train.dtype = 8000, "auto"
    return config
