"""A linear probe on a pretrained encoder that reads every token of IMDb's reviews, in chunks.

    python -m lengthxfer.main --config=configs/imdb_best.py

No run on all of IMDb has been timed or scored. On a sample of long reviews it takes about 4 minutes
on two CPU cores, and scores a test accuracy of about 0.92 (see docs/pretraining.md). For that
sample, add:

    --config.data.min_words=512 --config.data.train_texts=400 --config.data.test_texts=300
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
