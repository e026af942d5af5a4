"""The encoder paper's encoder-LSTM on IMDb's film reviews.

    python -m lengthxfer.main --config=configs/imdb.py

It takes about 5 minutes on a CPU, and scores a test accuracy of about 0.86. See
docs/encoder-paper.md.
"""

from ml_collections import ConfigDict

from lengthxfer.config import default_config


def get_config() -> ConfigDict:
    config = default_config("classify")
    config.data.name = "imdb"
    return config
