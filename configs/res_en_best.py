"""BaggedCNN on a frozen pretrained encoder, with calibration, on English restaurant reviews.

    python -m lengthxfer.main --config=configs/res_en_best.py

It trains on short texts and scores long ones, on polarity. The five folds take about 15 minutes on
two CPU cores, and score a test accuracy of about 0.88. The encoder, e5-base-v2, is a 440 MB
download. See docs/transfer-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "res_en"
    config.model.name, config.model.calibration = "bagged_cnn", "unlabeled"
    config.model.pretrained = "intfloat/e5-base-v2"
    config.model.pretrained_layers = 10
    config.train.learning_rate, config.train.max_norm = 0.1, 0.3
    return config
