"""Pretrains the encoder paper's small BERT on 50 books, for 1,000 steps.

    python -m lengthxfer.main --config=configs/pretrain_small_bert.py

It takes 4 minutes on two CPU cores with bfloat16, and up to 11 on others. It ends at a held-out
loss of about 6.4, where the unigram model has 6.9; leaving that plateau takes 25 times the tokens.
model.conv_pool_layers=1 adds the encoder. See docs/encoder-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain")
    config.model.dropout = 0.0  # No text is seen twice, and the masks are slow to draw.
    config.train.steps, config.train.dtype = 1000, "auto"
    return config
