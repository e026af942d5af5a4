"""A pretrained encoder that reads every token of IMDb's reviews, as a bag of chunks.

python -m lengthxfer.main --config=configs/imdb_best.py
"""

from ml_collections import ConfigDict

from lengthxfer.config import fine_tuning_config


def get_config() -> ConfigDict:
    config = fine_tuning_config()
    config.model.pretrained, config.model.pretrained_layers = "intfloat/e5-small-v2", 8
    config.model.long_texts, config.model.chunk_length = "chunks", 256
    config.data.max_length = 4096  # More than the longest review.
    config.model.mean_pooling, config.model.dropout = True, 0.0
    config.train.epochs = 0  # Only the head is fitted, as a linear probe.
    return config
