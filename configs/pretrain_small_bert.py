"""Pretrains small BERT on 50 books, briefly. model.conv_pool_layers=1 adds the encoder.

python -m lengthxfer.main --config=configs/pretrain_small_bert.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain")
    config.model.dropout = 0.0  # No text is seen twice, and the masks are slow to draw.
    config.train.steps = 1000
    return config
