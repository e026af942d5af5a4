"""BaggedCNN on a frozen pretrained encoder, with calibration, on Korean film reviews.

    python -m lengthxfer.main --config=configs/mov_ko_best.py

It trains on short texts and scores long ones, on polarity. The five folds take about 7 minutes on
two CPU cores, and score a test accuracy of about 0.65. The encoder, LaBSE, is a 1.9 GB download.
See docs/transfer-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "mov_ko"
    config.model.name, config.model.calibration = "bagged_cnn", "unlabeled"
    config.model.pretrained = "sentence-transformers/LaBSE"
    config.model.pretrained_layers = 10
    config.train.learning_rate, config.train.max_norm = 0.1, 0.3
    return config
