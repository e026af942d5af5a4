"""LeTraNets on English restaurant reviews from Yelp.

    python -m lengthxfer.main --config=configs/res_en.py

It trains on short texts and scores long ones, on polarity, over a frozen encoder's token states.
The five folds score a test accuracy of about 0.85, and have less to read than mov_en's. The encoder
is a 440 MB download. See docs/transfer-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "res_en"
    config.model.vectors = "intfloat/e5-base-v2"
    config.model.vector_layers, config.model.embedding_size = 10, 128
    config.model.calibration = "pseudo"
    config.train.epochs, config.train.balance_classes, config.train.averaging = 4, True, 0.02
    return config
