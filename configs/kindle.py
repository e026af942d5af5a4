"""The encoder paper's encoder-LSTM on the stars of Kindle reviews.

    python -m lengthxfer.main --config=configs/kindle.py

It takes about a minute on a CPU, and scores a test accuracy of about 0.61, where always answering
the commonest class scores 0.59. Its sample has no download: docs/data.md says how to get it.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "kindle"
    return config
