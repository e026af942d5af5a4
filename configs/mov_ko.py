"""LeTraNets on Korean film reviews from Naver's short and long channels.

    python -m lengthxfer.main --config=configs/mov_ko.py

It trains on short texts and scores long ones, on polarity, over a frozen encoder's token states.
The five folds take about 3 minutes on two CPU cores, and score a test accuracy of about 0.66, where
chance is 0.50. The encoder is a 470 MB download. See docs/transfer-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "mov_ko"
    config.model.vectors = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    config.model.vector_layers, config.model.embedding_size = 10, 128
    config.model.calibration = "pseudo"
    config.train.epochs, config.train.balance_classes, config.train.averaging = 4, True, 0.02
    return config
